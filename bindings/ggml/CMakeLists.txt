# The plug-in for llama.cpp. It takes only headers from the ggml folder: the program that loads it
# supplies ggml's libraries.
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

add_library(bitmill_ggml MODULE attention.cpp buffer.cpp hand_back.cpp locking.cpp operations.cpp
                                packed_tensor.cpp plugin.cpp product.cpp)
target_include_directories(bitmill_ggml SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
target_compile_definitions(bitmill_ggml PRIVATE BITMILL_GGML_VERSION="${version}")
target_compile_options(bitmill_ggml PRIVATE -O2) # like the kernels, whatever the build type
target_link_libraries(bitmill_ggml PRIVATE bitmill::compiled $<TARGET_NAME_IF_EXISTS:bitmill_own>
                                           ${CMAKE_DL_LIBS})
# nodelete, because the CPU backend keeps pointers into the plug-in even if ggml unloads it.
target_link_options(bitmill_ggml PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Python loads ggml privately, so the plug-in sees its symbols only by naming its libraries. Empty
# ones of the same names put those names on the plug-in's list, and are never loaded.
string(REGEX MATCH "[0-9]+" major ${version})
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(library ggml ggml-base)
  add_library(bitmill_empty_${library} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  set_target_properties(bitmill_empty_${library} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${major}
                        LIBRARY_OUTPUT_DIRECTORY empty)
  target_link_libraries(bitmill_ggml PRIVATE bitmill_empty_${library})
endforeach()
target_link_options(bitmill_ggml PRIVATE LINKER:--no-as-needed)
set_target_properties(bitmill_ggml PROPERTIES SKIP_BUILD_RPATH ON)

if(BITMILL_TESTS)
  enable_language(C) # the targets of ggml ask for features of C
  find_package(ggml CONFIG QUIET)
  if(NOT ggml_FOUND)
    message(STATUS "bitmill: the plug-in's tests need an installed ggml in CMAKE_PREFIX_PATH")
    return()
  endif()
  bitmill_need_gtest()
  add_executable(bitmill_ggml_tests tests/attention_test.cpp tests/loading_test.cpp tests/products_test.cpp)
  add_dependencies(bitmill_ggml_tests bitmill_ggml)
  target_compile_definitions(bitmill_ggml_tests PRIVATE BITMILL_PLUGIN="$<TARGET_FILE:bitmill_ggml>"
                                                        BITMILL_TEST_DATA="${BITMILL_TEST_DATA}")
  target_include_directories(bitmill_ggml_tests SYSTEM PRIVATE ${ggml}/src)
  target_link_libraries(bitmill_ggml_tests PRIVATE bitmill_own ggml::ggml ggml::ggml-base
                                                   GTest::gtest_main ${CMAKE_DL_LIBS})
  # The old kind of run path, which also finds what ggml itself links to.
  target_link_options(bitmill_ggml_tests PRIVATE LINKER:--disable-new-dtags)
  add_test(NAME ggml.plugin COMMAND bitmill_ggml_tests)
  add_test(NAME ggml.expanded COMMAND bitmill_ggml_tests)
  add_test(NAME ggml.from_python COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/tests/load_privately.py
           $<TARGET_FILE:ggml::ggml-base> $<TARGET_FILE:ggml::ggml> $<TARGET_FILE:bitmill_ggml>)
  # The tests run more threads than a small machine has cores, so waiting threads must not spin.
  set_property(TEST ggml.plugin ggml.expanded PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
  set_property(TEST ggml.expanded APPEND PROPERTY ENVIRONMENT BITMILL_EXPAND_CODEBOOKS=1)
endif()
