add_library(sim_machine STATIC machine.cpp mig.cpp releases.cpp settings.cpp)
target_link_libraries(sim_machine PUBLIC tranche_state PRIVATE freestanding)

function(tranche_sim_library target name)
  tranche_freestanding_library(${target} STUBS old_libpthread SOURCES on_load.cpp ${ARGN})
  target_link_libraries(${target} PRIVATE sim_machine)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${TRANCHE_SIM_DIR})
  install(TARGETS ${target} LIBRARY DESTINATION lib/tranche/sim)
endfunction()

tranche_sim_library(sim_nvml nvidia-ml nvml.cpp nvml_mig.cpp)
tranche_sim_library(sim_cuda cuda
  allocations.cpp code.cpp contexts.cpp devices.cpp driver.cpp engine.cpp graphs.cpp handles.cpp
  lookups.cpp pools.cpp queueing.cpp regions.cpp streams.cpp work.cpp)
tranche_precompile_standard_headers(sim_cuda)

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(sim_mps mps_control.cpp)
  target_link_libraries(sim_mps PRIVATE tranche_state)
  target_link_options(sim_mps PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
  set_target_properties(sim_mps PROPERTIES
    OUTPUT_NAME nvidia-cuda-mps-control RUNTIME_OUTPUT_DIRECTORY ${TRANCHE_SIM_DIR})
  install(TARGETS sim_mps RUNTIME DESTINATION lib/tranche/sim)
endif()
