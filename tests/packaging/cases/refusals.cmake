# find_package refuses a version or a component that it lacks, and says why.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

function(expect_refusal reason)
  execute_process(COMMAND ${cmake_configure} -S ${consumers}/installed -B ${consumer_build}
                          -DCMAKE_PREFIX_PATH=${prefix} -DCONSUMERS=${consumers}
                          -DVERSION=${VERSION} -DCOMPONENT= ${ARGN}
                  RESULT_VARIABLE result OUTPUT_QUIET ERROR_VARIABLE errors)
  string(REGEX REPLACE "[ \n]+" " " errors "${errors}")
  if(result EQUAL 0 OR NOT errors MATCHES "${reason}")
    message(FATAL_ERROR "With ${ARGN}, expected \"${reason}\" but got: ${errors}")
  endif()
endfunction()

configure_bitmill()
install_and_move(bitmill_build)

expect_refusal("`compiled` was not installed" -DCOMPONENT=compiled)
expect_refusal("`c` was not installed" -DCOMPONENT=c)
expect_refusal("`cuda` was not installed" -DCOMPONENT=cuda)
expect_refusal("compatible with requested version" -DVERSION=0.0)
expect_refusal("compatible with requested version" -DVERSION=99)
if(NOT XSIMD_DOWNLOAD)
  expect_refusal("need xsimd" -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON)
endif()
