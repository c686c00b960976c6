# The library's costly templates, compiled once, and only where something links to them.

# How every compiled part of the library is built.
function(bitmill_compiled target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(NOT MSVC)
    # Unoptimized kernels are of no use, even in a debug build.
    target_compile_options(${target} PRIVATE -O2 -fno-exceptions -fno-rtti)
  endif()
  if(TARGET bitmill_own)
    target_link_libraries(${target} PRIVATE bitmill_own)
  endif()
endfunction()

# Each target includes the one before it. This one has quantize and dequantize.
add_library(bitmill_prebuilt_codecs STATIC EXCLUDE_FROM_ALL codecs.cpp)
target_include_directories(bitmill_prebuilt_codecs PUBLIC .)
target_link_libraries(bitmill_prebuilt_codecs PUBLIC bitmill::bitmill)
bitmill_compiled(bitmill_prebuilt_codecs)

# All but the block formats' kernels.
add_library(bitmill_prebuilt_common STATIC EXCLUDE_FROM_ALL common.cpp)
target_link_libraries(bitmill_prebuilt_common PUBLIC bitmill_prebuilt_codecs)
bitmill_compiled(bitmill_prebuilt_common)

if(BITMILL_FAMILY_TESTS)
  add_library(bitmill_prebuilt STATIC EXCLUDE_FROM_ALL families.cpp)
  target_compile_definitions(bitmill_prebuilt PUBLIC BITMILL_FAMILY_TESTS)
else()
  add_library(bitmill_prebuilt STATIC EXCLUDE_FROM_ALL packed.cpp in_place.cpp)
endif()
target_link_libraries(bitmill_prebuilt PUBLIC bitmill_prebuilt_common)
bitmill_compiled(bitmill_prebuilt)
