# The rules are compiled in again, so that the sanitizers see them.
set(src ${PROJECT_SOURCE_DIR}/src)
get_target_property(rules tranche_placement SOURCES)
list(TRANSFORM rules PREPEND ${src}/placement/)
tranche_test(scheduler_test SANITIZED
  SOURCES admission_test.cpp cluster_state_test.cpp client_test.cpp fit_test.cpp formats_test.cpp
    preemption_test.cpp resize_test.cpp resources_test.cpp serving_test.cpp
    ${rules} ${src}/cluster/cluster_state.cpp ${src}/cluster/pending.cpp ${src}/scheduler/planner.cpp
    ${src}/scheduler/resizing.cpp ${src}/scheduler/room.cpp ${src}/scheduler/waking.cpp
  LIBRARIES fmt::fmt-header-only rapidcheck test_host test_manifests tranche_scheduler)
add_dependencies(scheduler_test tranche-scheduler)
