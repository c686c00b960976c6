bitmill_need_gtest()
bitmill_need_eigen()
include(GoogleTest)
include(unify.cmake)

set(BITMILL_TEST_DATA ${CMAKE_CURRENT_SOURCE_DIR}/data CACHE STRING "Where the tests find tests/data")
mark_as_advanced(BITMILL_TEST_DATA)
option(BITMILL_HARNESS "Among the tests, run the CUDA kernels on the CPU" ON)

# bitmill_test(<name> SOURCES <files>... [LIBRARIES <targets>...] [PREFIX <of its tests' names>]
#              [SHARDED])
function(bitmill_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARDED" "PREFIX" "SOURCES;LIBRARIES")
  bitmill_add_test_program(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name} PRIVATE BITMILL_TEST_DATA="${BITMILL_TEST_DATA}"
                                             BITMILL_SAMPLE="${PROJECT_SOURCE_DIR}/examples/sample.gguf")
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} bitmill_own GTest::gtest_main)
  if(NOT arg_SHARDED AND NOT BITMILL_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    gtest_discover_tests(${name} TEST_PREFIX "${arg_PREFIX}" NO_PRETTY_VALUES
                         DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
    return()
  endif()

  # An allocation that is too large must fail as it does for users, not end the program.
  set(environment ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=allocator_may_return_null=1)

  # A process for each test would take longer to start than to run.
  foreach(shard RANGE 4)
    add_test(NAME ${name}/${shard} COMMAND ${name} --gtest_brief=1)
    set_tests_properties(${name}/${shard} PROPERTIES
                         ENVIRONMENT "${environment};GTEST_TOTAL_SHARDS=5;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

# Keeps clang-tidy from reading again what another target compiles.
function(bitmill_repeats_sources)
  set_target_properties(${ARGN} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

add_library(bitmill_reference STATIC cpu/reference.cpp)
target_include_directories(bitmill_reference PUBLIC .)
target_link_libraries(bitmill_reference PUBLIC bitmill_own)
set_target_properties(bitmill_reference PROPERTIES BITMILL_UNSANITIZED ON) # most of the tests' time

# Most tests' own code needs no speed, and compiles in half the time at -O0. This one builds large
# ternary matrices, with inline functions whose copies the linker then picks for all the others.
if(NOT MSVC)
  set_source_files_properties(ternary/products_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
endif()

bitmill_test(bitmill_tests SHARDED
  SOURCES ternary/products_test.cpp # first, so that the linker picks its optimized copies
          core/half_test.cpp core/rows_test.cpp core/status_test.cpp
          formats/dequantize_test.cpp formats/quantize_test.cpp formats/registry_test.cpp
          cpu/context_test.cpp cpu/cpu_count_test.cpp cpu/front_door_test.cpp
          cpu/known_answers_test.cpp cpu/kernels_test.cpp cpu/shapes_test.cpp
          cpu/pack_test.cpp cpu/straddling_test.cpp cpu/thread_pool_test.cpp
          cpu/slices_test.cpp cpu/driver/projections_test.cpp cpu/driver/tasks_test.cpp
          cpu/driver/expert_scales_test.cpp cpu/driver/epilogues_test.cpp
          cpu/fork_test.cpp cpu/outliers_test.cpp cpu/tuning_test.cpp cpu/teams_test.cpp
          cpu/bfloat_test.cpp cpu/parallel_for_test.cpp cpu/transform_test.cpp
          cpu/float_codes_test.cpp
          attention/bits_test.cpp attention/refusals_test.cpp attention/values_test.cpp
          ternary/dispatch_test.cpp ternary/weights_test.cpp
  LIBRARIES bitmill_reference bitmill_support)
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_sources(bitmill_tests PRIVATE cpu/unaligned_moves_test.cpp)
endif()

file(GLOB gguf_tests CONFIGURE_DEPENDS gguf/*_test.cpp)
bitmill_test(bitmill_gguf_tests SOURCES ${gguf_tests})

file(GLOB checkpoint_tests CONFIGURE_DEPENDS checkpoint/*_test.cpp)
bitmill_test(bitmill_checkpoint_tests SOURCES ${checkpoint_tests} LIBRARIES bitmill_support bitmill_json)

file(GLOB gpu_tests CONFIGURE_DEPENDS gpu/*_test.cpp)
bitmill_test(bitmill_gpu_plan_tests PREFIX gpu. SOURCES ${gpu_tests})

# Alone, because it replaces operator new.
bitmill_test(bitmill_allocation_tests SOURCES cpu/allocation_test.cpp LIBRARIES bitmill_support)

if(NOT MSVC)
  foreach(target bitmill_tests bitmill_gguf_tests bitmill_checkpoint_tests bitmill_gpu_plan_tests
                 bitmill_allocation_tests)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
  include(flags/flags.cmake)
endif()

if(NOT BITMILL_SANITIZE STREQUAL thread) # these add no use of threads
  add_subdirectory(headers)
  add_subdirectory(eigen)
endif()
add_subdirectory(pairs)
if(UNIX)
  add_subdirectory(c)
endif()
# The harness is slow to compile, and switches stacks behind a sanitizer's back.
if(UNIX AND BITMILL_HARNESS)
  add_subdirectory(cuda)
endif()

if(BITMILL_FUZZ)
  add_subdirectory(fuzz)
endif()

if(TARGET bitmill_demo)
  bitmill_test(bitmill_chat_tests SOURCES chat/chat_test.cpp LIBRARIES bitmill_chat_model)
  add_test(NAME Demo.MultipliesTheSample
           COMMAND bitmill_demo ${PROJECT_SOURCE_DIR}/examples/sample.gguf)
  set_tests_properties(Demo.MultipliesTheSample PROPERTIES FAIL_REGULAR_EXPRESSION "skipped: ")
  add_test(NAME Demo.MultipliesAFolder COMMAND bitmill_demo ${BITMILL_TEST_DATA}/checkpoints/gptq_4_order)
  set_tests_properties(Demo.MultipliesAFolder PROPERTIES FAIL_REGULAR_EXPRESSION "skipped: ")
  add_test(NAME Demo.NamesAForeignFile COMMAND bitmill_demo ${PROJECT_SOURCE_DIR}/LICENSE)
  set_tests_properties(Demo.NamesAForeignFile PROPERTIES PASS_REGULAR_EXPRESSION "not a GGUF file")
  add_test(NAME Quickstart.Runs COMMAND bitmill_quickstart)
  add_test(NAME Ternarize.Runs COMMAND bitmill_ternarize)
endif()
