# Checks the syntax and types of every ```c and ```cpp block in PAGES. Errors name the page's lines.
#
# Each C block is a file of its own. The C++ blocks share one, since the headers are slow to parse:
# their includes go to its top, and those of docs/<name>.md into the namespace <name>_md, where
# GIVEN declares what they use without defining it.
cmake_minimum_required(VERSION 3.21)

list(TRANSFORM FOLDERS PREPEND -I)
set(failed OFF)

# compile(<file name> <text> <flag>...)
function(compile name text)
  file(WRITE ${WORK}/${name} "${text}")
  execute_process(COMMAND ${CXX} -fsyntax-only -pedantic-errors ${ARGN} ${FOLDERS} ${WORK}/${name}
                  RESULT_VARIABLE result)
  if(NOT result EQUAL 0)
    set(failed ON PARENT_SCOPE)
  endif()
endfunction()

# Adds a block to `includes` and `examples`. Loose statements become the body of a function.
function(add_cpp_block page line code)
  string(REGEX MATCHALL "#include [<\"][^>\"]+[>\"]" own_includes "${code}")
  list(JOIN own_includes "\n" own_includes)
  string(REGEX REPLACE "#include [^\n]*" "" code "${code}")

  set(body "#line ${line} \"${page}\"\n${code}")
  if(NOT "\n${code}" MATCHES "\n[A-Za-z][A-Za-z0-9_:<>]* [a-z0-9_]+\\([^;]*\\) {")
    set(body "void example() {\n${body}}\n")
  endif()
  cmake_path(GET page FILENAME name)
  string(MAKE_C_IDENTIFIER ${name} name)
  set(includes "${includes}${own_includes}\n" PARENT_SCOPE)
  set(examples "${examples}namespace ${name}::line_${line} {\n${body}}\n" PARENT_SCOPE)
endfunction()

file(GLOB pages ${PAGES})
set(count 0)
foreach(page ${pages})
  file(READ ${page} whole)
  set(rest "\n${whole}")
  while(rest MATCHES "\n *```(c|cpp)\n(.*)")
    set(language ${CMAKE_MATCH_1})
    set(rest "${CMAKE_MATCH_2}")
    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)

    string(FIND "${whole}" "${rest}" start REVERSE)
    string(SUBSTRING "${whole}" 0 ${start} before)
    string(REGEX REPLACE "[^\n]" "" newlines "${before}")
    string(LENGTH "\n${newlines}" line)

    if(language STREQUAL "c")
      compile(example.c "#line ${line} \"${page}\"\n${code}" -x c -std=c99)
    else()
      add_cpp_block(${page} ${line} "${code}")
    endif()
    math(EXPR count "${count} + 1")
  endwhile()
endforeach()

if(GIVEN)
  string(PREPEND includes "#include \"${GIVEN}\"\n")
endif()
# No example may drop a Status. A `main` in a namespace does not return 0 by itself.
compile(examples.cpp "${includes}${examples}" -std=c++20 -DBITMILL_COMPILED
        -Werror=unused-result -Wno-return-type)

if(failed OR count EQUAL 0)
  message(FATAL_ERROR "Found ${count} examples, and not all compile. A name that an example takes "
                      "as given belongs in tests/docs/given.hpp.")
endif()
message(STATUS "${count} examples compile")
