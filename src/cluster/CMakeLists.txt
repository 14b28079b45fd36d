add_library(tranche_cluster STATIC cluster_state.cpp pending.cpp)
target_link_libraries(tranche_cluster PUBLIC tranche_objects PRIVATE fmt::fmt-header-only)
