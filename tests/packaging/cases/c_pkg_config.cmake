# The C library through pkg-config, with C's compiler and linker.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

install_and_move(${BUILD} --component c)

pkg_config(bitmill-c)
run(cc ${consumers}/c/product.c ${flags} -o app)
run(pkg-config --variable=libdir bitmill-c)
separate_arguments(libraries UNIX_COMMAND "${output}")
run(${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${libraries} ${WORK}/app) # in case it is shared
