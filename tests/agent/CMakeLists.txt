tranche_test(agent_test SANITIZED
  SOURCES audit_test.cpp formats_test.cpp resizing_test.cpp booking_check_test.cpp
  LIBRARIES sim_machine test_manifests tranche_agent tranche_state)
target_compile_definitions(agent_test PRIVATE TRANCHE_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}")
