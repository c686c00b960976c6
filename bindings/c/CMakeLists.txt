# bitmill::c. Nothing here is built until a target links to it, or BITMILL_C asks for it.

add_library(bitmill_c_objects OBJECT EXCLUDE_FROM_ALL attention.cpp gguf.cpp library.cpp)
target_include_directories(bitmill_c_objects PRIVATE include)
bitmill_library_settings(bitmill_c_objects)
if(BUILD_SHARED_LIBS)
  target_compile_definitions(bitmill_c_objects PRIVATE BITMILL_BUILDING_DLL)
endif()

if(BITMILL_CHECKPOINTS)
  target_sources(bitmill_c_objects PRIVATE checkpoint.cpp)
  target_link_libraries(bitmill_c_objects PRIVATE bitmill_json)
endif()

file(STRINGS include/bitmill.h abi REGEX "define BITMILL_ABI_VERSION")
string(REGEX MATCH "[0-9]+" abi "${abi}")
set_target_properties(bitmill_c_objects PROPERTIES SOVERSION ${abi})

# bitmill_add_c_library(<name> [STATIC | SHARED]). It holds the kernels' objects itself, so that a
# build without CMake has one file to link.
function(bitmill_add_c_library name)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${name} ${ARGN} EXCLUDE_FROM_ALL
              $<TARGET_OBJECTS:bitmill_c_objects> $<TARGET_OBJECTS:bitmill_compiled_products>
              $<TARGET_OBJECTS:bitmill_compiled_codecs>)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${here}/include>)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  get_target_property(abi bitmill_c_objects SOVERSION)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX SOVERSION ${abi})

  # Hidden visibility would still export the standard library's templates.
  if(APPLE)
    target_link_options(${name} PRIVATE "LINKER:-exported_symbol,_bitmill_*")
  elseif(UNIX)
    target_link_options(${name} PRIVATE "LINKER:--version-script=${here}/exports.map")
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${here}/exports.map)
  endif()
endfunction()

bitmill_add_c_library(bitmill_c)
add_library(bitmill::c ALIAS bitmill_c)

if(BITMILL_C)
  set_target_properties(bitmill_c PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()

# bitmill::cuda_c is all that and bitmill_cuda.h, in one library, since the two share their handles.
if(BITMILL_CUDA OR BITMILL_TESTS) # the tests run these functions on the harness
  add_library(bitmill_cuda_c_objects OBJECT EXCLUDE_FROM_ALL cuda.cpp)
  target_include_directories(bitmill_cuda_c_objects PRIVATE include)
  bitmill_library_settings(bitmill_cuda_c_objects)
  if(BUILD_SHARED_LIBS)
    target_compile_definitions(bitmill_cuda_c_objects PRIVATE BITMILL_BUILDING_DLL)
  endif()
endif()

if(BITMILL_CUDA)
  bitmill_add_c_library(bitmill_cuda_c)
  add_library(bitmill::cuda_c ALIAS bitmill_cuda_c)
  target_sources(bitmill_cuda_c PRIVATE $<TARGET_OBJECTS:bitmill_cuda_c_objects>)
  target_link_libraries(bitmill_cuda_c PRIVATE bitmill::cuda)
  if(BITMILL_C)
    set_target_properties(bitmill_cuda_c PROPERTIES EXCLUDE_FROM_ALL OFF)
  endif()
endif()
