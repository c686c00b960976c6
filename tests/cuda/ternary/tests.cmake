bitmill_cuda_tests(products_test.cpp weights_test.cpp)
