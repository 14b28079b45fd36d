add_library(tranche_scheduler STATIC
  admission.cpp arguments.cpp books.cpp extender.cpp leadership.cpp metrics.cpp mirror.cpp pending.cpp
  planner.cpp room.cpp service.cpp waking.cpp webhook.cpp writes.cpp)
target_link_libraries(tranche_scheduler
  PUBLIC tranche_http tranche_kube prometheus-cpp::core PRIVATE OpenSSL::Crypto)
string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 architecture ${architecture})
set_source_files_properties(main.cpp metrics.cpp PROPERTIES COMPILE_DEFINITIONS
  "TRANCHE_VERSION=\"${PROJECT_VERSION}\";TRANCHE_COMPILER=\"${CMAKE_CXX_COMPILER_ID}\";TRANCHE_PLATFORM=\"linux/${architecture}\"")

add_executable(tranche-scheduler main.cpp)
target_link_libraries(tranche-scheduler PRIVATE tranche_scheduler CLI11::CLI11)
set_target_properties(tranche-scheduler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TRANCHE_BIN_DIR})
install(TARGETS tranche-scheduler RUNTIME DESTINATION bin)
