bitmill_test(bitmill_pairs_tests SOURCES pairs_test.cpp
             LIBRARIES bitmill_support bitmill_c_objects Eigen3::Eigen)
target_include_directories(bitmill_pairs_tests PRIVATE ${PROJECT_SOURCE_DIR}/bindings/c
                                                       ${PROJECT_SOURCE_DIR}/bindings/c/include)
if(NOT MSVC)
  target_compile_options(bitmill_pairs_tests PRIVATE -O0)
endif()
