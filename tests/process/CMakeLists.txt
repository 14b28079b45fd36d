tranche_test(process_test
  SOURCES bench_test.cpp compute_test.cpp jobs_test.cpp memory_test.cpp replay_test.cpp
    run_test.cpp surroundings_test.cpp swap_test.cpp
  LIBRARIES test_host tranche_loads nlohmann_json::nlohmann_json)
add_dependencies(process_test inner musl_program puppet static_program)

# Several busy processes each need a core now and then.
tranche_test(sharing_test SERIAL
  SOURCES chaos_test.cpp control_test.cpp lab_test.cpp mig_test.cpp overlap_test.cpp
    queue_test.cpp release_test.cpp sharing_test.cpp swap_chaos_test.cpp
  LIBRARIES test_host tranche_mps nlohmann_json::nlohmann_json)
add_dependencies(sharing_test puppet)
target_compile_definitions(sharing_test PRIVATE
  TRANCHE_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}" TRANCHE_DOCS="${PROJECT_SOURCE_DIR}/docs")
