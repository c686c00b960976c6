# The library's costly templates, compiled once for every test and benchmark.

add_library(bitmill_random STATIC codecs.cpp random_data.cpp)
target_include_directories(bitmill_random PUBLIC ..)
target_link_libraries(bitmill_random PUBLIC bitmill_own)

add_library(bitmill_common STATIC pack_library.cpp ternary_library.cpp)
target_link_libraries(bitmill_common PUBLIC bitmill_random)

# The kernels of all formats, or of one from each family.
add_library(bitmill_support STATIC library.cpp all_kernels.cpp)
add_library(bitmill_families STATIC EXCLUDE_FROM_ALL family_kernels.cpp)
target_link_libraries(bitmill_support PUBLIC bitmill_common)
target_link_libraries(bitmill_families PUBLIC bitmill_common)

if(NOT MSVC)
  set_source_files_properties(codecs.cpp library.cpp pack_library.cpp ternary_library.cpp
                              PROPERTIES COMPILE_OPTIONS "-fno-exceptions;-fno-rtti")
endif()
