# The rules are compiled in again, so that the sanitizers see them.
set(src ${PROJECT_SOURCE_DIR}/src)
get_target_property(state_sources tranche_state SOURCES)
list(TRANSFORM state_sources PREPEND ${src}/state/)
tranche_test(unit_test SANITIZED
  SOURCES account_test.cpp base_test.cpp credit_test.cpp estimates_test.cpp ledger_test.cpp
    fair_queue_test.cpp limits_test.cpp
    ${state_sources} ${src}/base/file.cpp ${src}/limiter/memory/account.cpp
    ${src}/limiter/memory/estimates.cpp ${src}/limiter/policy/fair_queue.cpp
  LIBRARIES rapidcheck)
