# The plug-in for llama.cpp. It takes only headers from the ggml folder, and links to no ggml
# library: the program that loads it supplies those symbols.
set(BITMILL_GGML_SOURCE_DIR "" CACHE PATH "The ggml source to build the llama.cpp plug-in against")
if(NOT BITMILL_GGML_SOURCE_DIR)
  return()
endif()

set(ggml ${BITMILL_GGML_SOURCE_DIR})
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "The llama.cpp plug-in is for Linux only")
endif()
if(NOT EXISTS ${ggml}/src/ggml-cpu/traits.h)
  message(FATAL_ERROR "BITMILL_GGML_SOURCE_DIR is ${ggml}, which has no src/ggml-cpu/traits.h. "
                      "Name a checkout of ggml, or the ggml folder of llama.cpp.")
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ggml}/CMakeLists.txt)
file(STRINGS ${ggml}/CMakeLists.txt parts REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" parts "${parts}")
list(JOIN parts . version)
if(NOT version MATCHES "^[0-9]+\\.[0-9]+\\.[0-9]+$")
  message(FATAL_ERROR "${ggml}/CMakeLists.txt states no version of ggml")
endif()

add_library(bitmill_ggml MODULE buffer.cpp operations.cpp packed_tensor.cpp plugin.cpp product.cpp)
target_include_directories(bitmill_ggml SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
target_compile_definitions(bitmill_ggml PRIVATE BITMILL_GGML_VERSION="${version}")
target_compile_options(bitmill_ggml PRIVATE -O2) # like the kernels, whatever the build type
target_link_libraries(bitmill_ggml PRIVATE bitmill::compiled $<TARGET_NAME_IF_EXISTS:bitmill_own>
                                           ${CMAKE_DL_LIBS})
# nodelete, because the CPU backend keeps pointers into the plug-in even if ggml unloads it.
target_link_options(bitmill_ggml PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(BITMILL_TESTS)
  enable_language(C) # the targets of ggml ask for features of C
  find_package(ggml CONFIG QUIET)
  if(NOT ggml_FOUND)
    message(STATUS "bitmill: the plug-in's tests need an installed ggml in CMAKE_PREFIX_PATH")
    return()
  endif()
  bitmill_need_gtest()
  add_executable(bitmill_ggml_tests plugin_test.cpp)
  add_dependencies(bitmill_ggml_tests bitmill_ggml)
  target_compile_definitions(bitmill_ggml_tests PRIVATE BITMILL_PLUGIN="$<TARGET_FILE:bitmill_ggml>")
  target_include_directories(bitmill_ggml_tests SYSTEM PRIVATE ${ggml}/src)
  target_link_libraries(bitmill_ggml_tests PRIVATE bitmill_own ggml::ggml ggml::ggml-base
                                                   GTest::gtest_main ${CMAKE_DL_LIBS})
  # The old kind of run path, which also finds what ggml itself links to.
  target_link_options(bitmill_ggml_tests PRIVATE LINKER:--disable-new-dtags)
  add_test(NAME ggml.plugin COMMAND bitmill_ggml_tests)
  add_test(NAME ggml.expanded COMMAND bitmill_ggml_tests)
  # The tests run more threads than a small machine has cores, so waiting threads must not spin.
  set_property(TEST ggml.plugin ggml.expanded PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
  set_property(TEST ggml.expanded APPEND PROPERTY ENVIRONMENT BITMILL_EXPAND_CODEBOOKS=1)
endif()
