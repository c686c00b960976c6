bitmill_test(bitmill_eigen_tests SOURCES eigen_test.cpp LIBRARIES bitmill::compiled Eigen3::Eigen)
if(NOT MSVC)
  target_compile_options(bitmill_eigen_tests PRIVATE -O0)
endif()
