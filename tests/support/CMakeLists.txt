# Inputs and their values, for the CUDA tests too.
add_library(bitmill_random STATIC codecs.cpp random_data.cpp)
target_include_directories(bitmill_random PUBLIC ..)
target_link_libraries(bitmill_random PUBLIC bitmill_own)

# The kernels of all formats, compiled once for every test and benchmark.
add_library(bitmill_support STATIC library.cpp ternary_library.cpp)
target_link_libraries(bitmill_support PUBLIC bitmill_random)
if(NOT MSVC)
  set_source_files_properties(library.cpp ternary_library.cpp
                              PROPERTIES COMPILE_OPTIONS "-fno-exceptions;-fno-rtti")
endif()
