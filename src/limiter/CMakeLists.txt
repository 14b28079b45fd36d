set(loader
  loader/deep_bind.cpp loader/driver.cpp loader/hook_index.cpp loader/next.cpp loader/routers.cpp
  loader/threads.cpp)
# It runs before a sanitizer's memcpy can be called, so the compiler must add no such call.
set_source_files_properties(${loader} PROPERTIES COMPILE_OPTIONS -fno-builtin)

tranche_freestanding_library(limiter STUBS old_libdl SOURCES
  ${loader} loader/stubs.S
  card.cpp cards.cpp context_life.cpp contexts.cpp log.cpp preload.cpp submit.cpp tenant.cpp terms.cpp
  hooks/allocations.cpp hooks/code.cpp hooks/contexts.cpp hooks/copies.cpp hooks/figures.cpp
  hooks/launches.cpp hooks/lookups.cpp hooks/pools.cpp hooks/waits.cpp
  memory/account.cpp memory/allocations.cpp memory/card_memory.cpp memory/code.cpp
  memory/estimates.cpp memory/exports.cpp memory/graphs.cpp memory/handles.cpp
  memory/own_figure.cpp memory/pooled.cpp memory/pools.cpp
  turns/event_clock.cpp turns/floor.cpp turns/gate.cpp turns/meter.cpp turns/rota.cpp
  turns/turn.cpp)
target_link_libraries(limiter PRIVATE tranche_state)
# The default model may call malloc at a thread's first use.
target_compile_options(limiter PRIVATE -ftls-model=initial-exec)

configure_file(exports.map.in exports.map @ONLY)
target_link_options(limiter PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_target_properties(limiter PROPERTIES
  OUTPUT_NAME tranche LIBRARY_OUTPUT_DIRECTORY ${TRANCHE_LIB_DIR})
install(TARGETS limiter LIBRARY DESTINATION lib)
