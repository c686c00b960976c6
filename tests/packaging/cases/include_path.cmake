# No build system: the compiler, and the two folders of headers.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

list(TRANSFORM XSIMD_HEADERS PREPEND -I OUTPUT_VARIABLE xsimd)
run(${CXX} -std=c++20 -I${SOURCE}/include ${xsimd} ${consumers}/product.cpp -o app)
run(${WORK}/app ${VERSION})
