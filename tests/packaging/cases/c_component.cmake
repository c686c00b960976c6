# The component `c`, from a project that has neither C++ nor xsimd.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

install_and_move(${BUILD} --component headers)
install_and_move(${BUILD} --component c)

run_consumer(${consumers}/c ${prefix}/include -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON)
