bitmill_cuda_sources(front.cu runtime.cpp split_k.cu)
