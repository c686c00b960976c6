# The C and C++ examples of the manual, read from its pages each time that the test runs.
if(MSVC OR CMAKE_CROSSCOMPILING)
  return()
endif()
bitmill_need_eigen()
get_target_property(eigen_headers Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)

set(folders ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/bindings/c/include
            ${PROJECT_SOURCE_DIR}/bindings/prebuilt ${bitmill_xsimd_headers} ${eigen_headers})

# docs_test(<name> <patterns of pages> <header that declares what they take as given>)
function(docs_test name pages given)
  add_test(NAME Docs.${name}
           COMMAND ${CMAKE_COMMAND} -DCXX=${CMAKE_CXX_COMPILER} "-DFOLDERS=${folders}"
                   "-DPAGES=${pages}" -DGIVEN=${given} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/compile_examples.cmake)
  set_tests_properties(Docs.${name} PROPERTIES LABELS docs)
endfunction()

docs_test(ExamplesCompile "${PROJECT_SOURCE_DIR}/README.md;${PROJECT_SOURCE_DIR}/docs/*.md"
          ${CMAKE_CURRENT_SOURCE_DIR}/given.hpp)

docs_test(FindsPlantedMistakes ${CMAKE_CURRENT_SOURCE_DIR}/mistakes.md "")
set_tests_properties(Docs.FindsPlantedMistakes PROPERTIES PASS_REGULAR_EXPRESSION
  "mistakes.md:8:[0-9: ]+error.*mistakes.md:15:[0-9: ]+error.*mistakes.md:20:[0-9: ]+error.*CMake Error")
