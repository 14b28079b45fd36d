add_library(tranche_state STATIC
  board.cpp folder.cpp grant.cpp hami_variables.cpp ledger.cpp ledger_reading.cpp units.cpp)
target_link_libraries(tranche_state PUBLIC tranche_base PRIVATE freestanding)
