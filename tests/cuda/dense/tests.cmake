bitmill_cuda_tests(dense dense_test.cpp)
