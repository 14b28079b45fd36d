# conda-forge's compiler, whose glibc is 2.17, with Debian 12's header-only libraries and static
# ncurses.
get_filename_component(folder ${CMAKE_CURRENT_LIST_DIR}/../.deps/portable ABSOLUTE)
set(CMAKE_C_COMPILER ${folder}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${folder}/bin/x86_64-conda-linux-gnu-g++)
# Its headers are older than the locks that belong to an open file, which Linux has had since 3.15.
set(CMAKE_CXX_FLAGS_INIT "-idirafter /usr/include -DF_OFD_GETLK=36 -DF_OFD_SETLK=37")
# This release gives false alarms in fmt.
string(APPEND CMAKE_CXX_FLAGS_INIT " -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread")
# pthread_atfork is here, and the rest of libpthread must stay out of libtranche.so.
set(CMAKE_C_STANDARD_LIBRARIES -l:libpthread_nonshared.a)
set(CMAKE_PREFIX_PATH /usr/lib/x86_64-linux-gnu/cmake /usr/lib/x86_64-linux-gnu)

# Its own specs would put that folder in every program's run path.
execute_process(COMMAND ${CMAKE_C_COMPILER} -dumpspecs OUTPUT_FILE ${CMAKE_BINARY_DIR}/plain.specs)
set(CMAKE_EXE_LINKER_FLAGS_INIT -specs=${CMAKE_BINARY_DIR}/plain.specs)
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
