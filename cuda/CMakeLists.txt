add_library(bitmill_cuda ${bitmill_cuda_files})
add_library(bitmill::cuda ALIAS bitmill_cuda)

# What any file with bitmill's kernels is compiled with.
add_library(bitmill_cuda_settings INTERFACE)
target_include_directories(bitmill_cuda_settings INTERFACE .)
target_compile_definitions(bitmill_cuda_settings INTERFACE ${bitmill_cuda_definitions})
# CMake knows cuda_std_20 only from 3.25.2. Warning 2810 mistakes the assignment of a Status for
# an ignored result.
target_compile_options(bitmill_cuda_settings INTERFACE
  $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr -diag-suppress=2810>
  $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${BITMILL_WERROR}>>:-Werror=all-warnings>)
target_link_libraries(bitmill_cuda_settings INTERFACE bitmill::bitmill CUDA::cudart_static)

target_link_libraries(bitmill_cuda PUBLIC bitmill::bitmill PRIVATE bitmill_cuda_settings)
set_target_properties(bitmill_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON)
