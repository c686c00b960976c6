# bitmill::compiled. Nothing here is built until a target links to it, or BITMILL_COMPILED asks.

set(BITMILL_KERNEL_PARTS 8 CACHE STRING "Into how many files, 1 to 8, the block kernels are divided")
mark_as_advanced(BITMILL_KERNEL_PARTS)

# How every compiled part of the library is built.
function(bitmill_library_settings target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_definitions(${target} PUBLIC BITMILL_COMPILED)
  target_link_libraries(${target} PUBLIC bitmill::bitmill)
  if(NOT MSVC)
    # Unoptimized kernels are of no use, even in a debug build.
    target_compile_options(${target} PRIVATE -O2)
  endif()
  if(TARGET bitmill_own)
    target_link_libraries(${target} PRIVATE bitmill_own)
  endif()
endfunction()

# quantize, dequantize and gather_rows. Programs for CUDA can use them without the CPU's kernels.
add_library(bitmill_compiled_codecs OBJECT EXCLUDE_FROM_ALL decoding.cpp quantizing.cpp)
bitmill_library_settings(bitmill_compiled_codecs)

add_library(bitmill_compiled_products OBJECT EXCLUDE_FROM_ALL
            attention_kernels.cpp entries.cpp packing.cpp ternary_kernels.cpp)
bitmill_library_settings(bitmill_compiled_products)
target_include_directories(bitmill_compiled_products PRIVATE .)
target_compile_definitions(bitmill_compiled_products PRIVATE BITMILL_KERNEL_PARTS=${BITMILL_KERNEL_PARTS})
math(EXPR last_part "${BITMILL_KERNEL_PARTS} - 1")
foreach(part RANGE ${last_part})
  configure_file(block_kernels.cpp.in block_kernels_${part}.cpp @ONLY)
  target_sources(bitmill_compiled_products PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/block_kernels_${part}.cpp)
endforeach()

add_library(bitmill_compiled STATIC $<TARGET_OBJECTS:bitmill_compiled_products>
                                    $<TARGET_OBJECTS:bitmill_compiled_codecs>)
add_library(bitmill::compiled ALIAS bitmill_compiled)
target_compile_definitions(bitmill_compiled INTERFACE BITMILL_COMPILED)
target_link_libraries(bitmill_compiled INTERFACE bitmill::bitmill)
set_target_properties(bitmill_compiled PROPERTIES LINKER_LANGUAGE CXX)
if(NOT BITMILL_COMPILED)
  set_target_properties(bitmill_compiled PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
