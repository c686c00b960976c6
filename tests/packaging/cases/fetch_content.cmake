# FetchContent, from the URL of a git repository.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

commit_working_tree()
run_consumer(${consumers}/fetch_content ${consumer_build}/_deps/bitmill-src/include
             -DURL=file://${WORK}/bitmill.git)
