cmake_minimum_required(VERSION 3.21)
project(app CXX)
enable_testing()

find_package(bitmill ${VERSION} REQUIRED ${COMPONENT})
find_package(bitmill REQUIRED) # again, as another dependency would

add_executable(app ${CONSUMERS}/product.cpp)
target_link_libraries(app PRIVATE $<IF:$<STREQUAL:${COMPONENT},compiled>,bitmill::compiled,bitmill::bitmill>)
