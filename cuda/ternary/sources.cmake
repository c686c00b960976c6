bitmill_cuda_sources(streaming.cu tiled.cu tokens.cu weights.cu)
