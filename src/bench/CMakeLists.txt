add_library(tranche_bench STATIC
  bench.cpp crowd.cpp demo.cpp lab.cpp measures.cpp sharing.cpp side_by_side.cpp worker.cpp)
target_link_libraries(tranche_bench
  PUBLIC tranche_host tranche_loads tranche_util PRIVATE nlohmann_json::nlohmann_json)
