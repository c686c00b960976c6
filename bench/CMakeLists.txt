bitmill_need_benchmark()

add_executable(bitmill_bench_threads threads_bench.cpp)
target_link_libraries(bitmill_bench_threads PRIVATE bitmill_support benchmark::benchmark)

add_executable(bitmill_bench matmul_bench.cpp)
target_link_libraries(bitmill_bench PRIVATE bitmill_support benchmark::benchmark)

find_package(ggml CONFIG QUIET)
if(ggml_FOUND)
  message(STATUS "bitmill: benchmarking against the ggml in ${ggml_DIR}")
  target_sources(bitmill_bench PRIVATE ggml_peer.cpp)
  target_compile_definitions(bitmill_bench PRIVATE BITMILL_BENCH_GGML)
  target_link_libraries(bitmill_bench PRIVATE ggml::ggml ggml::ggml-base)
else()
  message(STATUS "bitmill: no ggml found; the benchmark runs alone (set ggml_ROOT to compare)")
endif()
