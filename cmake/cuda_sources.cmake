# The sources of bitmill::cuda, which the tests also compile for their harness. It sets
#   bitmill_cuda_families     the folders of cuda/ that are built
#   bitmill_cuda_files        every source
#   bitmill_cuda_extra_files  those that repeat a kernel for more formats
#   bitmill_cuda_definitions  one for each optional family

# bitmill_cuda_sources(<files>... [EXTRA <files>...]), from a folder's sources.cmake.
function(bitmill_cuda_sources)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "EXTRA")
  foreach(file ${arg_UNPARSED_ARGUMENTS} ${arg_EXTRA})
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} OUTPUT_VARIABLE path)
    list(APPEND bitmill_cuda_files ${path})
    if(file IN_LIST arg_EXTRA)
      list(APPEND bitmill_cuda_extra_files ${path})
    endif()
  endforeach()
  set(bitmill_cuda_files ${bitmill_cuda_files} PARENT_SCOPE)
  set(bitmill_cuda_extra_files ${bitmill_cuda_extra_files} PARENT_SCOPE)
endfunction()

option(BITMILL_CUDA_BLOCKS "Give bitmill::cuda the kernels for block formats" ON)
option(BITMILL_CUDA_TERNARY "Give bitmill::cuda the kernels for TernaryWeights" ON)

include(${PROJECT_SOURCE_DIR}/cuda/sources.cmake)
file(GLOB fragments CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cuda/*/sources.cmake)
foreach(fragment ${fragments})
  cmake_path(GET fragment PARENT_PATH folder)
  cmake_path(GET folder FILENAME family)
  string(TOUPPER BITMILL_CUDA_${family} switch)
  if(${switch} OR NOT DEFINED ${switch})
    list(APPEND bitmill_cuda_families ${family})
    list(APPEND bitmill_cuda_definitions ${switch})
    include(${fragment})
  endif()
endforeach()
