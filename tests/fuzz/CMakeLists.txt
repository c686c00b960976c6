# libFuzzer targets, for a clang build with BITMILL_SANITIZE=address,undefined.
# docs/limits.md says how to run them for longer.

# Each test is a short run from a fixed seed. Unoptimized, the kernels compile six times as fast.
function(bitmill_fuzzer name test)
  add_executable(bitmill_${name} ${name}.cpp)
  target_link_libraries(bitmill_${name} PRIVATE bitmill_own)
  target_compile_options(bitmill_${name} PRIVATE -O0 -fsanitize=fuzzer -fno-sanitize-recover=all)
  target_link_options(bitmill_${name} PRIVATE -fsanitize=fuzzer)
  add_test(NAME Fuzz.${test} COMMAND bitmill_${name} -seed=1 -verbosity=0 ${ARGN})
endfunction()

bitmill_fuzzer(arguments_fuzzer Arguments -runs=4000 -max_len=128 -len_control=0)
bitmill_fuzzer(gguf_fuzzer Gguf -runs=30000 -max_len=1024 corpus)
bitmill_fuzzer(checkpoint_fuzzer Checkpoint -runs=8000 -max_len=6000 folders)
target_link_libraries(bitmill_checkpoint_fuzzer PRIVATE bitmill_json)

add_executable(bitmill_checkpoint_seeds checkpoint_seeds.cpp)
target_link_libraries(bitmill_checkpoint_seeds PRIVATE bitmill_own)

add_executable(bitmill_gguf_seeds gguf_seeds.cpp)
target_include_directories(bitmill_gguf_seeds PRIVATE ..)
target_link_libraries(bitmill_gguf_seeds PRIVATE bitmill_own)

# A run adds to its corpus, so each starts from a fresh one.
add_test(NAME Fuzz.ClearsTheCorpus COMMAND ${CMAKE_COMMAND} -E rm -rf corpus folders)
add_test(NAME Fuzz.WritesTheSeeds COMMAND bitmill_gguf_seeds corpus)
add_test(NAME Fuzz.WritesTheFolders COMMAND bitmill_checkpoint_seeds ${BITMILL_TEST_DATA}/checkpoints folders)
set_tests_properties(Fuzz.ClearsTheCorpus Fuzz.WritesTheSeeds Fuzz.WritesTheFolders PROPERTIES FIXTURES_SETUP corpus)
set_tests_properties(Fuzz.WritesTheSeeds Fuzz.WritesTheFolders PROPERTIES DEPENDS Fuzz.ClearsTheCorpus)
set_tests_properties(Fuzz.Gguf Fuzz.Checkpoint PROPERTIES FIXTURES_REQUIRED corpus)
