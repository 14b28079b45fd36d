add_library(tranche_nvml STATIC inventory.cpp)
target_link_libraries(tranche_nvml PUBLIC tranche_base ${CMAKE_DL_LIBS})
