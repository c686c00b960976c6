bitmill_cuda_tests(ternary plan_test.cpp products_test.cpp weights_test.cpp)
