find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(tranche_child STATIC child.cpp)
target_link_libraries(tranche_child PUBLIC tranche_base)

add_executable(tranche
  inventory.cpp main.cpp program.cpp run.cpp tenant_files.cpp
  bench/bench.cpp bench/demo.cpp bench/lab.cpp bench/measures.cpp bench/worker.cpp)
target_compile_definitions(tranche PRIVATE TRANCHE_VERSION="${PROJECT_VERSION}")
target_link_libraries(tranche PRIVATE
  tranche_child tranche_loads tranche_state CLI11::CLI11 nlohmann_json::nlohmann_json)
# It needs nothing that a bare GPU host lacks.
target_link_options(tranche PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(tranche PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TRANCHE_BIN_DIR})
add_dependencies(tranche limiter sim_cuda sim_nvml)
install(TARGETS tranche RUNTIME DESTINATION bin)
