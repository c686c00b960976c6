bitmill_cuda_sources(front.cpp runtime.cpp split_k.cu)
