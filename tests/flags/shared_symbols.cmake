# Fails if the object files FIRST and SECOND both define a kernel, or a function that picks one.
cmake_minimum_required(VERSION 3.21)

function(kernel_symbols object out)
  execute_process(COMMAND ${NM} --defined-only --extern-only ${object}
                  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "_Z[A-Za-z0-9_]+" symbols "${table}")
  list(FILTER symbols INCLUDE REGEX "8portable|4avx2|6avx512|Loops|find_block_kernel|bind_blocks|run_job|6matmul|8multiply")
  if(NOT symbols)
    message(FATAL_ERROR "${object} defines no kernel")
  endif()
  set(${out} ${symbols} PARENT_SCOPE)
endfunction()

kernel_symbols(${FIRST} first)
kernel_symbols(${SECOND} second)
foreach(symbol IN LISTS first)
  if(symbol IN_LIST second)
    message(SEND_ERROR "both files define ${symbol}")
  endif()
endforeach()
