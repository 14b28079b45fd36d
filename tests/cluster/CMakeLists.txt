add_library(test_cluster STATIC cluster.cpp replica.cpp)
target_compile_definitions(test_cluster PUBLIC TRANCHE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_cluster PUBLIC test_host test_manifests)
add_dependencies(test_cluster tranche tranche-scheduler)

tranche_test(cluster_test
  SOURCES failover_test.cpp preemption_test.cpp scheduling_test.cpp
  LIBRARIES test_cluster tranche_scheduler)

add_executable(cluster_bench cluster_bench.cpp)
target_link_libraries(cluster_bench PRIVATE test_cluster tranche_http tranche_trace)
