bitmill_cuda_sources(device.cu job.cu matmul.cu runtime.cpp schedule.cu sorting.cu split_k.cu
                     staged.cu transform.cu weights.cu workspace.cu)
