# For the preset `tidy`. clang-tidy spends most of a file's time in the headers, so it reads each of
# these targets as one file.
function(bitmill_unify_for_tidy)
  foreach(target bitmill_c_objects bitmill_chat_model bitmill_compiled_codecs bitmill_demo
                 bitmill_emulated bitmill_harness bitmill_peers)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(files ${target} SOURCES)
    list(TRANSFORM files PREPEND ${folder}/ REGEX "^[^/]")
    set(unit ${CMAKE_BINARY_DIR}/${target}_UnifiedSource.cpp)
    bitmill_unify(${unit} ${files})
    set_target_properties(${target} PROPERTIES SOURCES ${unit})
  endforeach()
endfunction()

cmake_language(DEFER CALL bitmill_unify_for_tidy)

# For the unified tests, which lie in the build folder.
configure_file(tests/.clang-tidy tests/.clang-tidy COPYONLY)
