cmake_minimum_required(VERSION 3.21)
project(app CXX)
enable_testing()

find_package(bitmill ${VERSION} REQUIRED COMPONENTS cuda)

add_executable(app upload.cpp)
target_link_libraries(app PRIVATE bitmill::cuda)
