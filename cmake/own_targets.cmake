# How the tests, examples and benchmarks are built. None of it reaches a user's targets.
option(BITMILL_WERROR "Treat warnings in bitmill's own targets as errors" OFF)
set(BITMILL_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, for bitmill's own targets")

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

# A target opts out with the property BITMILL_UNSANITIZED.
if(BITMILL_SANITIZE)
  set(sanitizing -fsanitize=${BITMILL_SANITIZE} -fno-sanitize-recover=all -g1)
  if(BITMILL_SANITIZE MATCHES "address|undefined")
    # The kernels then force no inlining or unrolling, and compile five times as fast.
    list(APPEND sanitizing -U__OPTIMIZE__)
  endif()
  add_compile_options("$<$<NOT:$<BOOL:$<TARGET_PROPERTY:BITMILL_UNSANITIZED>>>:${sanitizing}>")
  add_link_options(-fsanitize=${BITMILL_SANITIZE})
endif()
