# The formats and instruction sets that a build compiles kernels for. Every file of a program must
# see the same lists, so they travel with bitmill::bitmill. This sets `bitmill_choices` to them.
set(BITMILL_FORMATS "" CACHE STRING "The formats to multiply by, like Q4_K;Q6_K. Empty is all")
set(BITMILL_ISAS "" CACHE STRING "The instruction sets, like portable;avx2 or native. Empty is all")

set(isas ${BITMILL_ISAS})
if("native" IN_LIST isas)
  try_run(bitmill_native_result bitmill_native_built ${PROJECT_BINARY_DIR}/native
          ${CMAKE_CURRENT_LIST_DIR}/best_isa.cpp CXX_STANDARD 20
          CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/include RUN_OUTPUT_VARIABLE native)
  if(NOT bitmill_native_built OR NOT bitmill_native_result EQUAL 0)
    message(FATAL_ERROR "BITMILL_ISAS has `native`, but this machine cannot run what is built")
  endif()
  list(TRANSFORM isas REPLACE "^native$" ${native})
endif()

set(bitmill_choices "")
if(BITMILL_FORMATS)
  list(JOIN BITMILL_FORMATS : formats)
  list(APPEND bitmill_choices BITMILL_FORMATS=${formats})
endif()
if(isas)
  list(JOIN isas : isas)
  list(APPEND bitmill_choices BITMILL_ISAS=${isas})
endif()
target_compile_definitions(bitmill INTERFACE ${bitmill_choices})
