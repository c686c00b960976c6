# What the tests and benchmarks share. bitmill_random brings none of the CPU's kernels.

add_library(bitmill_random STATIC random_data.cpp)
target_include_directories(bitmill_random PUBLIC ..)
target_link_libraries(bitmill_random PUBLIC bitmill_own bitmill_compiled_codecs)

add_library(bitmill_support INTERFACE)
target_link_libraries(bitmill_support INTERFACE bitmill_random bitmill::compiled)
