tranche_sanitized_copy(tranche_base)
tranche_sanitized_copy(tranche_state)
set(limiter ${PROJECT_SOURCE_DIR}/src/limiter)
tranche_test(unit_test SANITIZED
  SOURCES account_test.cpp advice_test.cpp base_test.cpp credit_test.cpp estimates_test.cpp
    fair_queue_test.cpp ledger_test.cpp limits_test.cpp metering_test.cpp short_slice_test.cpp
    swap_test.cpp
    ${limiter}/memory/account.cpp ${limiter}/memory/estimates.cpp ${limiter}/policy/fair_queue.cpp
    ${limiter}/swap/host_memory.cpp ${limiter}/swap/planner.cpp
    ${PROJECT_SOURCE_DIR}/src/cli/advice.cpp
  LIBRARIES fmt::fmt-header-only rapidcheck tranche_base_sanitized tranche_state_sanitized)
