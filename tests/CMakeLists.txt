find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 REQUIRED)
include(GoogleTest)
include(${PROJECT_SOURCE_DIR}/cmake/Sanitizers.cmake)
include_directories(.)

set(TRANCHE_DEPS_DIR ${PROJECT_SOURCE_DIR}/.deps CACHE PATH "What ./dev fetches from conda-forge")

# tranche_test(name [SERIAL] [SANITIZED] SOURCES file... LIBRARIES library...)
function(tranche_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SERIAL;SANITIZED" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Tests spend their time in other processes, and compile much sooner so.
  target_compile_options(${name} PRIVATE -O0)
  tranche_compile_in_groups(${name} 3)
  if(arg_SANITIZED)
    tranche_sanitize(${name})
  endif()
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 600 RUN_SERIAL ${arg_SERIAL} ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

add_subdirectory(unit)
add_subdirectory(policy)

add_executable(puppet
  programs/memory_orders.cpp programs/puppet.cpp programs/sharing_orders.cpp
  programs/data_orders.cpp programs/work_orders.cpp)
target_link_libraries(puppet PRIVATE tranche_loads)
add_executable(static_program programs/nothing.c)
target_link_options(static_program PRIVATE -static)
add_executable(musl_program programs/nothing.c)
target_link_options(musl_program PRIVATE LINKER:--dynamic-linker=/lib/ld-musl.so.1)

add_library(test_host STATIC support/host.cpp)
target_compile_definitions(test_host PUBLIC
  TRANCHE_BUILD_DIR="${PROJECT_BINARY_DIR}" TRANCHE_DEPS_DIR="${TRANCHE_DEPS_DIR}"
  TRANCHE_CMAKE="${CMAKE_COMMAND}" TRANCHE_VERSION="${PROJECT_VERSION}")
target_link_libraries(test_host PUBLIC tranche_util sim_machine GTest::gmock)
add_dependencies(test_host tranche)

add_subdirectory(process)
add_subdirectory(loader)

add_library(test_manifests STATIC support/manifests.cpp)
target_link_libraries(test_manifests PUBLIC tranche_kube)
foreach(library tranche_kube tranche_objects tranche_placement)
  tranche_sanitized_copy(${library})
endforeach()
add_subdirectory(scheduler)
add_subdirectory(agent)
add_subdirectory(kubectl)
add_subdirectory(cluster)
add_subdirectory(package)
add_subdirectory(fuzz)

find_package(benchmark REQUIRED)
add_executable(scheduler_bench bench/scheduler_bench.cpp)
target_link_libraries(scheduler_bench PRIVATE benchmark::benchmark test_manifests tranche_scheduler)

# These two are also run by hand on a GPU host.
foreach(name conformance under_cap)
  add_executable(${name} gpu/${name}.cpp)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE tranche_loads GTest::gtest_main)
endforeach()
function(test_on_simulator name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(MAKE_DIRECTORY ${folder})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "LD_LIBRARY_PATH=${TRANCHE_SIM_DIR};TRANCHE_SIM_MODEL=h100;TRANCHE_SIM_MACHINE=${folder}/machine;TRANCHE_STATE_DIR=${folder}")
endfunction()
test_on_simulator(SimulatorConforms conformance)
test_on_simulator(UnderCap tranche run --memory 4Gi -- $<TARGET_FILE:under_cap>)
test_on_simulator(UnderCapWithSwap tranche run --memory 4Gi --swap -- $<TARGET_FILE:under_cap>)
test_on_simulator(UnderCapAndCeiling tranche run --memory 4Gi --compute 25 -- $<TARGET_FILE:under_cap>)

add_executable(agent_check gpu/agent_check.cpp)
target_compile_options(agent_check PRIVATE -O0)
target_link_libraries(agent_check PRIVATE test_host tranche_agent GTest::gtest_main)

add_test(NAME IncludeCheckFindsFaults COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lint/check_includes_test.sh)

add_test(NAME LibraryNeedsOnlyOldGlibc
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/abi/check_library.sh $<TARGET_FILE:limiter>)
set(headers ${TRANCHE_DEPS_DIR}/cuda/targets/x86_64-linux/include)
if(EXISTS ${headers})
  add_test(NAME AbiMatchesNvidiasHeaders COMMAND Python3::Interpreter
    ${CMAKE_CURRENT_SOURCE_DIR}/abi/check_abi.py ${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR}/src ${headers})
endif()
