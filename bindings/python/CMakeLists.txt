# The module bitmill._core. pip builds it, as pyproject.toml in the root says.
cmake_minimum_required(VERSION 3.21)
project(bitmill_python LANGUAGES CXX)

option(BITMILL_CUDA "Take CUDA tensors, which needs nvcc" OFF)
option(BITMILL_INSTALLED "Link to an installed bitmill::compiled in place of compiling the kernels" OFF)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(BITMILL_INSTALLED)
  set(components compiled)
  if(BITMILL_CUDA)
    list(APPEND components cuda)
  endif()
  find_package(bitmill REQUIRED COMPONENTS ${components})
else()
  add_subdirectory(${root} bitmill EXCLUDE_FROM_ALL)
endif()
include(${root}/cmake/dependencies.cmake)
bitmill_need_json()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
                    core/files.cpp core/matrix.cpp core/module.cpp core/products.cpp core/threads.cpp)
target_link_libraries(_core PRIVATE bitmill::compiled bitmill_json)
set_target_properties(_core PROPERTIES UNITY_BUILD ON) # parsing the headers takes most of the time
if(BITMILL_CUDA)
  target_sources(_core PRIVATE core/cuda.cpp)
  target_compile_definitions(_core PRIVATE BITMILL_PYTHON_CUDA)
  target_link_libraries(_core PRIVATE bitmill::cuda)
endif()
if(BITMILL_WERROR)
  target_compile_options(_core PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)
endif()

install(TARGETS _core LIBRARY DESTINATION bitmill)
