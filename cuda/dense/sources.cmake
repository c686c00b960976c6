bitmill_cuda_sources(dense.cu convert.cu streaming.cu cores.cu mma.cu)
