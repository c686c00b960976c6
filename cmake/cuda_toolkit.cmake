# Unless told otherwise: machine code for every SM from 75 to 121, and PTX for later ones. Code for
# one SM also runs on the later ones of its major version.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 87-real 90a-real 100-real 110-real 120
      CACHE STRING "The SMs that bitmill::cuda is compiled for")
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
