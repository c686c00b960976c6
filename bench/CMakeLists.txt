bitmill_need_benchmark()

foreach(name formats ternary dispatch threads)
  add_executable(bitmill_bench_${name} ${name}_bench.cpp)
  target_link_libraries(bitmill_bench_${name} PRIVATE bitmill_support benchmark::benchmark)
endforeach()

# The peers are whichever of these are installed. Nothing here builds one.
find_package(ggml CONFIG QUIET)
if(ggml_FOUND)
  add_library(bitmill_ggml_peer STATIC ggml_peer.cpp)
  target_compile_definitions(bitmill_ggml_peer PUBLIC BITMILL_BENCH_GGML)
  target_link_libraries(bitmill_ggml_peer PRIVATE bitmill_own ggml::ggml ggml::ggml-base)
  target_link_libraries(bitmill_bench_formats PRIVATE bitmill_ggml_peer)
  target_link_libraries(bitmill_bench_ternary PRIVATE bitmill_ggml_peer)
endif()

# ik_llama.cpp's symbols are named like ggml's, so it stays in a module that is loaded on its own.
if(DEFINED ENV{IK_ROOT})
  find_library(ik_library ggml PATHS $ENV{IK_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
  add_library(bitmill_ik_peer MODULE ggml_peer.cpp)
  target_compile_definitions(bitmill_ik_peer PRIVATE BITMILL_BENCH_IK)
  target_include_directories(bitmill_ik_peer SYSTEM PRIVATE $ENV{IK_ROOT}/include)
  target_link_libraries(bitmill_ik_peer PRIVATE bitmill_own ${ik_library})
  add_dependencies(bitmill_bench_ternary bitmill_ik_peer)
  target_compile_definitions(bitmill_bench_ternary PRIVATE IK_MODULE="$<TARGET_FILE:bitmill_ik_peer>")
  target_link_libraries(bitmill_bench_ternary PRIVATE ${CMAKE_DL_LIBS})
endif()

find_package(OpenBLAS CONFIG QUIET)
if(OpenBLAS_FOUND)
  target_compile_definitions(bitmill_bench_ternary PRIVATE BITMILL_BENCH_OPENBLAS)
  target_include_directories(bitmill_bench_ternary SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
  target_link_libraries(bitmill_bench_ternary PRIVATE ${OpenBLAS_LIBRARIES})
endif()

if(BITMILL_CUDA)
  add_subdirectory(cuda)
endif()
