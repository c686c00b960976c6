if(BITMILL_CUDA_BLOCKS AND BITMILL_CUDA_TERNARY)
  bitmill_cuda_tests(layers.cpp projections_test.cpp experts_test.cpp weights_test.cpp
                     transforms_test.cpp
                     EMULATED budgets_test.cpp)
endif()

if(BITMILL_CUDA_BLOCKS)
  bitmill_test(bitmill_emulated_c_tests PREFIX emulated. SOURCES engine/c_test.cpp
               LIBRARIES bitmill_emulated_fixture bitmill::c)
  target_sources(bitmill_emulated_c_tests PRIVATE $<TARGET_OBJECTS:bitmill_cuda_c_objects>)
  target_compile_options(bitmill_emulated_c_tests PRIVATE -O0)
endif()
