enable_language(C)

function(bitmill_c_test name source library)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${library} Threads::Threads m)
  target_compile_definitions(${name} PRIVATE BITMILL_ROOT="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE ${bitmill_warnings} -Wstrict-prototypes)
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  if(BITMILL_SANITIZE) # the library needs the C++ part of the sanitizer's run time
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()

bitmill_c_test(bitmill_c_tests c_test.c bitmill::c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS c_test.c)
file(STRINGS c_test.c lines REGEX "{\"[A-Za-z]+\", [a-z_]+},")
string(REGEX MATCHALL "[A-Z][A-Za-z]+" names "${lines}")
foreach(name ${names})
  add_test(NAME C.${name} COMMAND bitmill_c_tests ${name})
endforeach()

set(headers ${PROJECT_SOURCE_DIR}/bindings/c/include/bitmill.h)
if(BITMILL_CHECKPOINTS)
  list(APPEND headers ${PROJECT_SOURCE_DIR}/bindings/c/include/bitmill_checkpoint.h)
  bitmill_c_test(bitmill_c_checkpoint_test checkpoint_test.c bitmill::c)
  add_test(NAME C.ReadsACheckpoint COMMAND bitmill_c_checkpoint_test)
endif()

# What BUILD_SHARED_LIBS would give, from the same objects.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  bitmill_add_c_library(bitmill_c_shared SHARED)
  bitmill_c_test(bitmill_c_shared_tests c_test.c bitmill_c_shared)
  bitmill_repeats_sources(bitmill_c_shared_tests)
  add_test(NAME SharedC.Multiplies COMMAND bitmill_c_shared_tests MultipliesEveryKindOfWeights)
  add_test(NAME SharedC.ExportsExactlyItsHeader
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:bitmill_c_shared>
                   "-DHEADERS=${headers}" -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
endif()
