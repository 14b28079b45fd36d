add_library(tranche_program STATIC program.cpp)
target_link_libraries(tranche_program PUBLIC tranche_kube CLI11::CLI11)
target_compile_definitions(tranche_program PRIVATE TRANCHE_VERSION="${PROJECT_VERSION}")
