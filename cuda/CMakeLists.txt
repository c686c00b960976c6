set(BITMILL_CUDA_EXTRA_ARCHITECTURES "" CACHE STRING
    "For a quick check only: compile most block formats for these SMs alone")
mark_as_advanced(BITMILL_CUDA_EXTRA_ARCHITECTURES)

# What any file with bitmill's kernels is compiled with.
add_library(bitmill_cuda_settings INTERFACE)
target_include_directories(bitmill_cuda_settings INTERFACE .)
target_compile_definitions(bitmill_cuda_settings INTERFACE ${bitmill_cuda_definitions})
# CMake knows cuda_std_20 only from 3.25.2. Warning 1675 is about g++'s pragmas in the format
# policies, and 2810 mistakes the assignment of a Status for an ignored result.
target_compile_options(bitmill_cuda_settings INTERFACE
  $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr -diag-suppress=1675,2810>
  $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${BITMILL_WERROR}>>:-Werror=all-warnings>)
# Without a build type nvcc optimizes the kernels, but not the code that plans and repacks.
target_compile_options(bitmill_cuda_settings INTERFACE $<$<CONFIG:>:-O2>)
target_link_libraries(bitmill_cuda_settings INTERFACE bitmill::bitmill CUDA::cudart_static)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(bitmill_cuda)
add_library(bitmill::cuda ALIAS bitmill_cuda)
target_link_libraries(bitmill_cuda PUBLIC bitmill::bitmill
                      PRIVATE $<BUILD_INTERFACE:bitmill_cuda_settings> CUDA::cudart_static)

# bitmill_cuda_part(<name> <architectures> <files>...) for files with architectures of their own.
function(bitmill_cuda_part name architectures)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  target_link_libraries(${name} PRIVATE bitmill_cuda_settings)
  target_sources(bitmill_cuda PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

if(BITMILL_CUDA_EXTRA_ARCHITECTURES AND bitmill_cuda_extra_files)
  bitmill_cuda_part(bitmill_cuda_extra "${BITMILL_CUDA_EXTRA_ARCHITECTURES}"
                    ${bitmill_cuda_extra_files})
  list(REMOVE_ITEM bitmill_cuda_files ${bitmill_cuda_extra_files})
endif()
# nvcc parses the headers again for each SM, which is most of the time of these files.
if(BITMILL_UNIFY_TESTS)
  set(small ${bitmill_cuda_files})
  list(FILTER small INCLUDE REGEX "\\.cu$")
  list(FILTER small EXCLUDE REGEX "_formats\\.cu$")
  list(REMOVE_ITEM bitmill_cuda_files ${small})
  bitmill_unify(${CMAKE_CURRENT_BINARY_DIR}/UnifiedSource.cu ${small})
  list(PREPEND bitmill_cuda_files ${CMAKE_CURRENT_BINARY_DIR}/UnifiedSource.cu)
endif()
target_sources(bitmill_cuda PRIVATE ${bitmill_cuda_files})

if(TARGET bitmill_cutlass AND CMAKE_CUDA_ARCHITECTURES MATCHES "90a")
  set(files dense/wgmma_bf16.cu) # block formats may be decoded to BF16
  foreach(format F16 F32)
    if(NOT BITMILL_FORMATS OR format IN_LIST BITMILL_FORMATS)
      string(TOLOWER dense/wgmma_${format}.cu file)
      list(APPEND files ${file})
    endif()
  endforeach()
  bitmill_cuda_part(bitmill_cuda_wgmma 90a-real ${files})
  target_link_libraries(bitmill_cuda_wgmma PRIVATE bitmill_cutlass)
  # Its assertions are calls, and a call makes ptxas wait for each wgmma before the next.
  target_compile_definitions(bitmill_cuda_wgmma PRIVATE NDEBUG)
  # Its kernels then wait for earlier launches, as all that bitmill queues must.
  target_compile_definitions(bitmill_cuda_wgmma PRIVATE CUTLASS_ENABLE_GDC_FOR_SM90)
  target_compile_definitions(bitmill_cuda PRIVATE BITMILL_CUDA_CUTLASS)
  message(STATUS "bitmill: building the wgmma kernels with CUTLASS")
endif()
