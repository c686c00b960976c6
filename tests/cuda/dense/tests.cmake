bitmill_cuda_tests(dense_test.cpp)
