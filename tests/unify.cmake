# Parsing the headers takes most of a test file's time, in compilers and in clang-tidy alike.
option(BITMILL_UNIFY_TESTS "Compile the files of a test program as one" OFF)

# bitmill_add_test_program(<name> <files>...). A file with options of its own stays apart.
function(bitmill_add_test_program name)
  add_executable(${name})
  list(LENGTH ARGN count)
  set(text "")
  foreach(file ${ARGN})
    get_source_file_property(options ${file} COMPILE_OPTIONS)
    if(options OR count EQUAL 1 OR NOT BITMILL_UNIFY_TESTS)
      target_sources(${name} PRIVATE ${file})
    else()
      cmake_path(ABSOLUTE_PATH file)
      string(APPEND text "#include \"${file}\"  // NOLINT(bugprone-suspicious-include)\n")
    endif()
  endforeach()
  if(NOT text)
    return()
  endif()

  # Clang's analyzer enters included sources only under this name, which rules out UNITY_BUILD.
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/${name}_UnifiedSource.cpp)
  file(CONFIGURE OUTPUT ${unit} CONTENT "${text}" @ONLY)
  target_sources(${name} PRIVATE ${unit})
  if(MINGW)
    target_compile_options(${name} PRIVATE -Wa,-mbig-obj)
  endif()
endfunction()
