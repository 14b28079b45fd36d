add_library(tranche_daemon STATIC daemon.cpp)
target_link_libraries(tranche_daemon PUBLIC tranche_kube CLI11::CLI11)
target_compile_definitions(tranche_daemon PRIVATE TRANCHE_VERSION="${PROJECT_VERSION}")
