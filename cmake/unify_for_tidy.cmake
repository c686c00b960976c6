# For the preset `tidy`. clang-tidy spends most of a file's time in the headers, so it reads each of
# these targets as one file. Clang's analyzer enters included sources only under that file's name.
function(bitmill_unify_for_tidy)
  foreach(target bitmill_c_objects bitmill_chat_model bitmill_compiled_codecs bitmill_demo
                 bitmill_emulated bitmill_harness bitmill_peers)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(files ${target} SOURCES)
    set(text "")
    foreach(file ${files})
      cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${folder})
      string(APPEND text "#include \"${file}\"  // NOLINT(bugprone-suspicious-include)\n")
    endforeach()
    set(unit ${CMAKE_BINARY_DIR}/${target}_UnifiedSource.cpp)
    file(CONFIGURE OUTPUT ${unit} CONTENT "${text}" @ONLY)
    set_target_properties(${target} PROPERTIES SOURCES ${unit})
  endforeach()
endfunction()

cmake_language(DEFER CALL bitmill_unify_for_tidy)
