# Fails unless the programs FIRST and SECOND print the same.
cmake_minimum_required(VERSION 3.21)

execute_process(COMMAND ${FIRST} OUTPUT_VARIABLE first COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${SECOND} OUTPUT_VARIABLE second COMMAND_ERROR_IS_FATAL ANY)
if(NOT first OR NOT first STREQUAL second)
  message(FATAL_ERROR "${FIRST} printed ${first}but ${SECOND} printed ${second}")
endif()
