# The component `compiled`, through find_package, and through pkg-config with other flags than its own.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

install_and_move(${BUILD} --component headers)
install_and_move(${BUILD} --component compiled)

run_consumer(${consumers}/installed ${prefix}/include -DCOMPONENT=compiled)
if(NOT build_log MATCHES "libbitmill_compiled")
  message(FATAL_ERROR "The consumer does not link to the library:\n${build_log}")
endif()

pkg_config(bitmill-compiled)
run(${CXX} -std=c++20 -O3 -march=native ${consumers}/product.cpp ${flags} -o app)
run(${WORK}/app ${VERSION})
