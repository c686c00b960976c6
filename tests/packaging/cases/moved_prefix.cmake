# find_package, from a prefix that was moved after the installation.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

configure_bitmill()
install_and_move(bitmill_build)
file(REMOVE_RECURSE ${WORK}/bitmill_build)
run(${CMAKE_COMMAND} -E compare_files ${SOURCE}/LICENSE ${prefix}/share/doc/bitmill/LICENSE)

run_consumer(${consumers}/installed ${prefix}/include)
