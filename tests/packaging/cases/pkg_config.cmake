# pkg-config, from a prefix that was moved after the installation.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

configure_bitmill()
install_and_move(bitmill_build)

pkg_config(bitmill)
run(${CXX} -std=c++20 ${consumers}/product.cpp ${flags} -o app)
run(${WORK}/app ${VERSION})
