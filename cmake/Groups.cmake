# Compiles a target's files in groups, which then share the work on the standard library's,
# GoogleTest's and the JSON library's templates. Files of one group cannot use the same name for
# different things.
function(tranche_compile_in_groups target size)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${size})
endfunction()

# For a target of many small files that are compiled apart. Each spends a third of its time on these
# headers. The lint preset turns this off, and so still finds a missing include.
function(tranche_precompile_standard_headers target)
  foreach(header algorithm array atomic chrono optional span string_view tuple)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()
