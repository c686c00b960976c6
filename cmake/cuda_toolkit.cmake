# Unless told otherwise: machine code for every SM from 75 that nvcc knows, and PTX for later ones.
# Code for one SM also runs on the later ones of its major version.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(choose_architectures ON)
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
if(choose_architectures)
  set(newest 100-real 110-real 120)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
    set(newest 90-virtual)
  elseif(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    set(newest 100-real 120)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 87-real 90a-real ${newest}
      CACHE STRING "The SMs that bitmill::cuda is compiled for" FORCE)
endif()

# CUTLASS is optional, and never fetched. NVIDIA's Python wheel has its headers but no CMake package.
option(BITMILL_CUDA_CUTLASS "Use CUTLASS, if it is installed, for wgmma kernels on sm_90a" ON)
if(BITMILL_CUDA_CUTLASS)
  find_package(NvidiaCutlass 4 CONFIG QUIET)
  if(NvidiaCutlass_FOUND)
    set(cutlass_headers $<TARGET_PROPERTY:nvidia::cutlass::cutlass,INTERFACE_INCLUDE_DIRECTORIES>)
  else()
    find_path(BITMILL_CUTLASS_INCLUDE_DIR cutlass/gemm/collective/collective_builder.hpp
              PATH_SUFFIXES cutlass_library/source/include)
    set(cutlass_headers ${BITMILL_CUTLASS_INCLUDE_DIR})
  endif()
  if(cutlass_headers)
    add_library(bitmill_cutlass INTERFACE IMPORTED)
    target_include_directories(bitmill_cutlass INTERFACE ${cutlass_headers})
  endif()
endif()
