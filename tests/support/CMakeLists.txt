# The kernels of all formats, compiled once for every test and benchmark.
add_library(bitmill_support STATIC library.cpp ternary_library.cpp random_data.cpp)
target_include_directories(bitmill_support PUBLIC ..)
target_link_libraries(bitmill_support PUBLIC bitmill_own)
if(NOT MSVC)
  set_source_files_properties(library.cpp ternary_library.cpp
                              PROPERTIES COMPILE_OPTIONS "-fno-exceptions;-fno-rtti")
endif()
