bitmill_cuda_sources(blocks.cu upload.cpp sampled_formats.cu EXTRA other_formats.cu)
