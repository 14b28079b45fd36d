add_library(tranche_util STATIC child.cpp files.cpp)
target_link_libraries(tranche_util PUBLIC tranche_base)
