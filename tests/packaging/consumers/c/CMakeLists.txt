cmake_minimum_required(VERSION 3.21)
project(app C)
enable_testing()

find_package(bitmill ${VERSION} REQUIRED COMPONENTS c)

add_executable(app product.c)
target_link_libraries(app PRIVATE bitmill::c)
