# The programs are linked against glibc 2.17 where it has been fetched, so that they run on all.
set(sysroot ${TRANCHE_DEPS_DIR}/glibc-2.17/x86_64-conda-linux-gnu/sysroot)
add_library(old_glibc INTERFACE)
target_compile_definitions(old_glibc INTERFACE _GNU_SOURCE)
target_link_libraries(old_glibc INTERFACE dl pthread)
if(EXISTS ${sysroot})
  target_compile_options(old_glibc INTERFACE --sysroot=${sysroot})
  target_link_options(old_glibc INTERFACE
    --sysroot=${sysroot} -B${sysroot}/usr/lib64 -L${sysroot}/lib64 LINKER:-rpath-link=${sysroot}/lib64)
endif()

function(loader_library name source)
  add_library(${name} SHARED ${source})
  target_link_libraries(${name} PRIVATE old_glibc ${ARGN})
endfunction()

set(CMAKE_BUILD_RPATH $ORIGIN)
loader_library(chain1 chain_link.c)
loader_library(chain2 chain_link.c)
loader_library(chain3 chain_link.c)
foreach(link 1 2 3)
  target_compile_definitions(chain${link} PRIVATE LINK=${link})
endforeach()
loader_library(cuda_malloc cuda_malloc.c)
loader_library(inner inner.c)
loader_library(interposer interposer.c)
loader_library(lazy_stubs lazy_stubs.c)
loader_library(linked linked.c sim_cuda)
loader_library(locking_nvml locking_nvml.c)
set_target_properties(locking_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY locking)
loader_library(plugin plugin.c)

add_executable(scenarios scenarios.c)
target_link_libraries(scenarios PRIVATE -Wl,--no-as-needed chain1 chain2 chain3 old_glibc)
# Started through its loader, a position-independent program gets no stdout from glibc 2.17.
target_link_options(scenarios PRIVATE -no-pie)
add_executable(linked_program linked.c)
target_link_libraries(linked_program PRIVATE sim_cuda old_glibc)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(sanitized_program linked.c)
target_compile_definitions(sanitized_program PRIVATE _GNU_SOURCE)
target_compile_options(sanitized_program PRIVATE -fsanitize=address)
target_link_libraries(sanitized_program PRIVATE -fsanitize=address sim_cuda dl)

add_library(forwarding_driver SHARED forwarding_driver.cpp)
target_include_directories(forwarding_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(forwarding_driver PRIVATE TRANCHE_INNER_DRIVER="$<TARGET_FILE:sim_cuda>")
set_target_properties(forwarding_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY forwarding)

tranche_test(loader_test SOURCES loader_test.cpp LIBRARIES test_host)
