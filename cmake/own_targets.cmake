# How the tests, examples and benchmarks are built. None of it reaches a user's targets.
option(BITMILL_WERROR "Treat warnings in bitmill's own targets as errors" OFF)

set(CMAKE_CXX_EXTENSIONS OFF)

# Plain -O2 is what the library promises full speed at, so that is what is tested and measured.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT MSVC)
  string(PREPEND CMAKE_CXX_FLAGS "-O2 ")
endif()

add_library(bitmill_own INTERFACE)
target_link_libraries(bitmill_own INTERFACE bitmill::bitmill)
if(NOT MSVC)
  set(bitmill_warnings -Wall -Wextra -Wpedantic -Wconversion -Wshadow $<$<BOOL:${BITMILL_WERROR}>:-Werror>)
  target_compile_options(bitmill_own INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${bitmill_warnings}>")
endif()
