set(loader
  loader/deep_bind.cpp loader/driver.cpp loader/hook_index.cpp loader/next.cpp loader/routers.cpp
  loader/threads.cpp)
# It runs before a sanitizer's memcpy can be called, so the compiler must add no such call.
set_source_files_properties(${loader} PROPERTIES
  COMPILE_OPTIONS -fno-builtin SKIP_PRECOMPILE_HEADERS ON)

tranche_freestanding_library(limiter STUBS old_libdl SOURCES
  ${loader} loader/stubs.S log.cpp preload.cpp
  children/environment.cpp children/exec.cpp
  tenant/mps_client.cpp tenant/tenant_chain.cpp tenant/variables_ledger.cpp
  memory/account.cpp memory/card_memory.cpp memory/estimates.cpp memory/exports.cpp
  memory/nvml_usage.cpp memory/nvml_warm_up.cpp memory/pending_frees.cpp memory/pools.cpp
  metering/event_clock.cpp metering/interference.cpp metering/kernel_role.cpp metering/meter.cpp
  policy/fair_queue.cpp policy/neighbours.cpp
  gate/gate.cpp
  swap/card_room.cpp swap/evictor.cpp swap/host_copy.cpp swap/host_memory.cpp swap/ipc.cpp
  swap/moves.cpp swap/pass.cpp swap/piece.cpp swap/pieces.cpp swap/planner.cpp swap/ranges.cpp
  swap/swap_state.cpp swap/waiter.cpp
  process/allocations.cpp process/card.cpp process/cards.cpp process/code.cpp
  process/context_life.cpp process/contexts.cpp process/graph_contents.cpp
  process/graphs.cpp process/handles.cpp process/heap.cpp process/images.cpp
  process/pooled.cpp process/process_state.cpp process/submit.cpp
  hooks/addresses.cpp hooks/allocations.cpp hooks/code.cpp hooks/contexts.cpp hooks/copies.cpp
  hooks/figures.cpp hooks/handles.cpp hooks/launches.cpp hooks/lookups.cpp hooks/pools.cpp
  hooks/waits.cpp)
target_link_libraries(limiter PRIVATE tranche_state)
tranche_precompile_standard_headers(limiter)
# The default model may call malloc at a thread's first use.
target_compile_options(limiter PRIVATE -ftls-model=initial-exec)

configure_file(exports.map.in exports.map @ONLY)
target_link_options(limiter PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_target_properties(limiter PROPERTIES
  OUTPUT_NAME tranche LIBRARY_OUTPUT_DIRECTORY ${TRANCHE_LIB_DIR})
install(TARGETS limiter LIBRARY DESTINATION lib)
