add_library(tranche_base STATIC elf_object.cpp file.cpp)
target_link_libraries(tranche_base PRIVATE freestanding)
# The compiler must not turn its loops into calls to libc.
set_source_files_properties(elf_object.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin)
