cmake_minimum_required(VERSION 3.21)
project(app CXX)
enable_testing()

add_subdirectory(third_party/bitmill)

add_executable(app ${CONSUMERS}/product.cpp)
target_link_libraries(app PRIVATE bitmill::bitmill)

include(${CONSUMERS}/targets.cmake)
expect_only_libraries(third_party/bitmill)
