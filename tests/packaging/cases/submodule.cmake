# add_subdirectory, on a git submodule.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

commit_working_tree()
file(COPY ${consumers}/submodule/ DESTINATION ${WORK}/project)
run(git -C project init)
run(git -C project submodule add ${WORK}/bitmill.git third_party/bitmill)

run_consumer(${WORK}/project ${WORK}/project/third_party/bitmill/include)
