# The library's costly templates, compiled once for every test and benchmark.
add_library(bitmill_common STATIC format_library.cpp ternary_library.cpp random_data.cpp)
target_include_directories(bitmill_common PUBLIC ..)
target_link_libraries(bitmill_common PUBLIC bitmill_own)

add_library(bitmill_support STATIC library.cpp all_kernels.cpp)
target_link_libraries(bitmill_support PUBLIC bitmill_common)

add_library(bitmill_families STATIC EXCLUDE_FROM_ALL family_kernels.cpp)
target_link_libraries(bitmill_families PUBLIC bitmill_common)

if(NOT MSVC)
  set_source_files_properties(library.cpp format_library.cpp ternary_library.cpp
                              PROPERTIES COMPILE_OPTIONS "-fno-exceptions;-fno-rtti")
endif()
