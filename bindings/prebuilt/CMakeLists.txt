# Every kernel, compiled once, and only where something links to it. Builds that are slow to compile
# link to bitmill_prebuilt_common, which leaves out the block formats' kernels.
add_library(bitmill_prebuilt_common STATIC EXCLUDE_FROM_ALL common.cpp)
target_include_directories(bitmill_prebuilt_common PUBLIC .)
target_link_libraries(bitmill_prebuilt_common PUBLIC bitmill::bitmill)

add_library(bitmill_prebuilt STATIC EXCLUDE_FROM_ALL packed.cpp in_place.cpp)
target_link_libraries(bitmill_prebuilt PUBLIC bitmill_prebuilt_common)

foreach(target bitmill_prebuilt_common bitmill_prebuilt)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(NOT MSVC)
    # Unoptimized kernels are of no use, even in a debug build.
    target_compile_options(${target} PRIVATE -O2 -fno-exceptions -fno-rtti)
  endif()
  if(TARGET bitmill_own)
    target_link_libraries(${target} PRIVATE bitmill_own)
  endif()
endforeach()
