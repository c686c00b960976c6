# The C and C++ examples of the manual, read from its pages each time that the test runs.
if(MSVC OR CMAKE_CROSSCOMPILING OR BITMILL_SANITIZE)
  return()
endif()
bitmill_need_eigen()
get_target_property(eigen_headers Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)

set(folders ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/bindings/c/include
            ${bitmill_xsimd_headers} ${eigen_headers} ${bitmill_json_headers})

# docs_test(<name> <compiler> <patterns of pages> <header that declares what they take as given>)
function(docs_test name compiler pages given)
  add_test(NAME Docs.${name}
           COMMAND ${CMAKE_COMMAND} -DCXX=${compiler} "-DFOLDERS=${folders}"
                   "-DPAGES=${pages}" -DGIVEN=${given} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/compile_examples.cmake)
  set_tests_properties(Docs.${name} PROPERTIES LABELS docs)
endfunction()

set(manual ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
docs_test(ExamplesCompile ${CMAKE_CXX_COMPILER} "${manual}" ${CMAKE_CURRENT_SOURCE_DIR}/given.hpp)

# clang refuses narrowing in braces that g++ only warns of.
find_program(BITMILL_CLANG clang++)
if(BITMILL_CLANG AND NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  docs_test(ExamplesCompileWithClang ${BITMILL_CLANG} "${manual}" ${CMAKE_CURRENT_SOURCE_DIR}/given.hpp)
endif()

docs_test(FindsPlantedMistakes ${CMAKE_CXX_COMPILER} ${CMAKE_CURRENT_SOURCE_DIR}/mistakes.md "")
set(errors "")
foreach(line 8 15 20 25)
  string(APPEND errors "mistakes.md:${line}:[0-9: ]+error.*")
endforeach()
set_tests_properties(Docs.FindsPlantedMistakes PROPERTIES PASS_REGULAR_EXPRESSION "${errors}CMake Error")
