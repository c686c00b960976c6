add_executable(bitmill_bench_cuda cuda_bench.cpp)
target_link_libraries(bitmill_bench_cuda PRIVATE bitmill::cuda bitmill_random CUDA::cudart_static
                                                 CUDA::cublas benchmark::benchmark)
