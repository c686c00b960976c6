# Parsing the headers takes most of a file's time, in compilers and in clang-tidy alike.
option(BITMILL_UNIFY_TESTS "Compile the files of a test program, and CUDA's small ones, as one" OFF)

# bitmill_unify(<file to write> <sources>...). Clang's analyzer enters included sources only if the
# file's name has "UnifiedSource" in it, which rules out UNITY_BUILD.
function(bitmill_unify unit)
  set(text "")
  foreach(file ${ARGN})
    cmake_path(ABSOLUTE_PATH file)
    string(APPEND text "#include \"${file}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  file(CONFIGURE OUTPUT ${unit} CONTENT "${text}" @ONLY)
endfunction()
