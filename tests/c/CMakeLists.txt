enable_language(C)

function(bitmill_c_test name library)
  add_executable(${name} c_test.c)
  target_link_libraries(${name} PRIVATE ${library} Threads::Threads m)
  target_compile_definitions(${name} PRIVATE BITMILL_ROOT="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE ${bitmill_warnings} -Wstrict-prototypes)
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  if(BITMILL_SANITIZE) # the library needs the C++ part of the sanitizer's run time
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()

bitmill_c_test(bitmill_c_tests bitmill::c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS c_test.c)
file(STRINGS c_test.c lines REGEX "{\"[A-Za-z]+\", [a-z_]+},")
string(REGEX MATCHALL "[A-Z][A-Za-z]+" names "${lines}")
foreach(name ${names})
  add_test(NAME C.${name} COMMAND bitmill_c_tests ${name})
endforeach()

# What BUILD_SHARED_LIBS would give, from the same objects.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  bitmill_add_c_library(bitmill_c_shared SHARED)
  bitmill_c_test(bitmill_c_shared_tests bitmill_c_shared)
  bitmill_repeats_sources(bitmill_c_shared_tests)
  add_test(NAME SharedC.Multiplies COMMAND bitmill_c_shared_tests MultipliesEveryKindOfWeights)
  add_test(NAME SharedC.ExportsExactlyItsHeader
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:bitmill_c_shared>
                   -DHEADER=${PROJECT_SOURCE_DIR}/bindings/c/include/bitmill.h
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
endif()
