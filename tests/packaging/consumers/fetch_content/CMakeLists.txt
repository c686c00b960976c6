cmake_minimum_required(VERSION 3.21)
project(app CXX)
enable_testing()

include(FetchContent)
FetchContent_Declare(bitmill GIT_REPOSITORY ${URL} GIT_TAG v${VERSION})
FetchContent_MakeAvailable(bitmill)

add_executable(app ${CONSUMERS}/product.cpp)
target_link_libraries(app PRIVATE bitmill::bitmill)

include(${CONSUMERS}/targets.cmake)
expect_only_libraries(${bitmill_SOURCE_DIR})
