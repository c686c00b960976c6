bitmill_cuda_tests(ternary products_test.cpp weights_test.cpp)
