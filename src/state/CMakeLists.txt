add_library(tranche_state STATIC
  board.cpp descriptor_tags.cpp folder.cpp grant.cpp hami_variables.cpp ledger.cpp
  ledger_reading.cpp pinned_file.cpp shared_handles.cpp standing_limit.cpp swap_reading.cpp units.cpp)
target_link_libraries(tranche_state PUBLIC tranche_base PRIVATE freestanding)
tranche_precompile_standard_headers(tranche_state)
