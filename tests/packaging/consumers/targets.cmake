# As a subproject bitmill defines its headers' target, and the parts of bitmill::compiled and
# bitmill::c, which are built only when something links to it.
function(expect_only_libraries folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^bitmill(_c|_c_objects|_compiled.*)?$")
  if(targets)
    message(FATAL_ERROR "The consumer inherits the targets ${targets}")
  endif()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    expect_only_libraries(${child})
  endforeach()
endfunction()
