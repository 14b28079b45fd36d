cmake_minimum_required(VERSION 3.22)
project(tranche VERSION 0.1.0 LANGUAGES C CXX ASM)

option(TRANCHE_WERROR "Treat warnings as errors" OFF)
option(TRANCHE_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of the installed one, where tranche finds its files beside itself.
set(TRANCHE_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(TRANCHE_LIB_DIR ${PROJECT_BINARY_DIR}/lib)
set(TRANCHE_SIM_DIR ${TRANCHE_LIB_DIR}/tranche/sim)

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${TRANCHE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  add_compile_options(-Wno-restrict)  # It fires inside std::string's operator+.
endif()
include_directories(src)
include(cmake/Freestanding.cmake)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(src/base)
add_subdirectory(src/state)
add_subdirectory(src/limiter)
add_subdirectory(src/sim)
add_subdirectory(src/loads)
add_subdirectory(src/cli)

if(TRANCHE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
