set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/../../cpu/reference.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
bitmill_cuda_tests(formats_test.cpp halves_test.cpp shapes_test.cpp values_test.cpp ../../cpu/reference.cpp)
