string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 architecture ${architecture})

add_library(tranche_metrics STATIC printer.cpp)
target_link_libraries(tranche_metrics PUBLIC prometheus-cpp::core)
target_compile_definitions(tranche_metrics PRIVATE TRANCHE_VERSION="${PROJECT_VERSION}"
  TRANCHE_COMPILER="${CMAKE_CXX_COMPILER_ID}" TRANCHE_PLATFORM="linux/${architecture}")
