# The library's costly templates, compiled once for every test and benchmark.

add_library(bitmill_random STATIC random_data.cpp)
target_include_directories(bitmill_random PUBLIC ..)
target_link_libraries(bitmill_random PUBLIC bitmill_own bitmill_prebuilt_codecs)

add_library(bitmill_common INTERFACE)
target_link_libraries(bitmill_common INTERFACE bitmill_random bitmill_prebuilt_common)

# The kernels of all formats, or of one from each family.
add_library(bitmill_support STATIC all_kernels.cpp)
add_library(bitmill_families STATIC EXCLUDE_FROM_ALL family_kernels.cpp)
target_link_libraries(bitmill_support PUBLIC bitmill_prebuilt bitmill_common)
target_link_libraries(bitmill_families PUBLIC bitmill_common)
