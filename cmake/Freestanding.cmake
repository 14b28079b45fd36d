# Code that is loaded into users' programs. It is compiled with the host's headers, and needs only
# glibc 2.17 and no C++ runtime.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  set(BASE_GLIBC_VERSION GLIBC_2.17)
else()
  set(BASE_GLIBC_VERSION GLIBC_2.2.5)
endif()

add_library(freestanding INTERFACE)
target_compile_options(freestanding INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -fno-rtti -fno-threadsafe-statics>
  -fno-stack-protector -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS
  -ffunction-sections -fdata-sections)

# glibc 2.34 moved these calls into libc under a new version. Linking against a stand-in for the
# library that they came from asks for the old version, which every glibc has.
function(tranche_old_glibc_stub name soname)
  set(folder ${PROJECT_BINARY_DIR}/stubs)
  list(TRANSFORM ARGN REPLACE "(.+)" "void \\1(void) {}" OUTPUT_VARIABLE definitions)
  list(JOIN definitions "\n" definitions)
  file(CONFIGURE OUTPUT ${folder}/${name}.c CONTENT "${definitions}\n")
  file(CONFIGURE OUTPUT ${folder}/${name}.map CONTENT "${BASE_GLIBC_VERSION} { global: *; };\n")
  add_library(${name} SHARED ${folder}/${name}.c)
  target_compile_options(${name} PRIVATE -fno-builtin)
  target_link_options(${name} PRIVATE
    -nostdlib LINKER:-soname=${soname} LINKER:--version-script=${folder}/${name}.map)
  set_target_properties(${name} PROPERTIES NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

tranche_old_glibc_stub(old_libdl libdl.so.2 dladdr dlclose dlerror)
tranche_old_glibc_stub(old_libpthread libpthread.so.0 pthread_create)

# tranche_freestanding_library(target STUBS stub... SOURCES file...)
function(tranche_freestanding_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "STUBS;SOURCES")
  add_library(${target} SHARED ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE freestanding tranche_base)
  foreach(stub IN LISTS arg_STUBS)
    add_dependencies(${target} ${stub})
    target_link_libraries(${target} PRIVATE $<TARGET_FILE:${stub}>)
  endforeach()
  target_link_options(${target} PRIVATE
    LINKER:-Bsymbolic,--no-undefined,--as-needed,--gc-sections,-z,nodelete)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C SKIP_BUILD_RPATH ON)
endfunction()
