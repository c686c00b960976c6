# What `cmake --install` and CPack write, in components: headers, compiled, c, cuda and cuda_c.
# Installed files find each other by relative paths, so the prefix may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/bitmill)
set(generated ${PROJECT_BINARY_DIR}/to_install)

# bitmill_install_target(<target> <component> [EXCLUDE_FROM_ALL])
function(bitmill_install_target target component)
  set(rule COMPONENT ${component} ${ARGN})
  install(TARGETS ${target} EXPORT bitmill_${component}
          ARCHIVE ${rule} LIBRARY ${rule} RUNTIME ${rule}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT bitmill_${component} FILE ${component}_targets.cmake NAMESPACE bitmill::
          DESTINATION ${package_folder} ${rule})
endfunction()

# bitmill_install_pc(<name> <component> [EXCLUDE_FROM_ALL]), from cmake/<name>.pc.in.
function(bitmill_install_pc name component)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
             BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE lib_to_include)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name}.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${component} ${ARGN})
endfunction()

# ---- headers ----

install(DIRECTORY include/bitmill TYPE INCLUDE COMPONENT headers)
install(FILES LICENSE TYPE DOC COMPONENT headers)

# A downloaded xsimd goes along, in a folder where it replaces nobody's own.
if(bitmill_fetched_xsimd)
  set(bundled ${CMAKE_INSTALL_INCLUDEDIR}/bitmill/bundled)
  install(DIRECTORY ${bitmill_fetched_xsimd}/include/xsimd DESTINATION ${bundled} COMPONENT headers)
  install(FILES ${bitmill_fetched_xsimd}/LICENSE DESTINATION ${bundled}/xsimd COMPONENT headers)
  target_include_directories(bitmill INTERFACE $<INSTALL_INTERFACE:${bundled}>)
  set(needs_xsimd OFF)
  set(pc_bundled " -I\${includedir}/bitmill/bundled")
  set(pc_requires "")
else()
  set(needs_xsimd ON)
  set(pc_bundled "")
  set(pc_requires "xsimd >= 8.1")
endif()

list(TRANSFORM bitmill_choices PREPEND " -D" OUTPUT_VARIABLE pc_choices)
list(JOIN pc_choices "" pc_choices)
bitmill_install_target(bitmill headers)
bitmill_install_pc(bitmill headers)

# ---- compiled ----

# Unless its option asks for a library it may not have been built, so only `--component` installs it.
set(unless_asked "")
if(NOT BITMILL_COMPILED)
  set(unless_asked EXCLUDE_FROM_ALL)
endif()
set_target_properties(bitmill_compiled PROPERTIES EXPORT_NAME compiled)
bitmill_install_target(bitmill_compiled compiled ${unless_asked})
bitmill_install_pc(bitmill-compiled compiled ${unless_asked})

# ---- c ----

set(unless_asked "")
if(NOT BITMILL_C)
  set(unless_asked EXCLUDE_FROM_ALL)
endif()

# A static library needs the C++ runtime, which C's linker does not add.
set(cxx_runtime "")
if(NOT BUILD_SHARED_LIBS)
  set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|c\\+\\+abi|m)$")
endif()
set(pc_runtime "")
foreach(library ${cxx_runtime})
  target_link_libraries(bitmill_c INTERFACE $<INSTALL_INTERFACE:$<$<LINK_LANGUAGE:C>:${library}>>)
  string(APPEND pc_runtime " -l${library}")
endforeach()

set_target_properties(bitmill_c PROPERTIES EXPORT_NAME c)
bitmill_install_target(bitmill_c c ${unless_asked})
bitmill_install_pc(bitmill-c c ${unless_asked})
install(FILES bindings/c/include/bitmill.h TYPE INCLUDE COMPONENT c ${unless_asked})
if(BITMILL_CHECKPOINTS)
  install(FILES bindings/c/include/bitmill_checkpoint.h TYPE INCLUDE COMPONENT c ${unless_asked})
endif()

# ---- cuda ----

if(BITMILL_CUDA)
  set_target_properties(bitmill_cuda PROPERTIES EXPORT_NAME cuda)
  bitmill_install_target(bitmill_cuda cuda)

  foreach(library ${cxx_runtime})
    target_link_libraries(bitmill_cuda_c INTERFACE $<INSTALL_INTERFACE:$<$<LINK_LANGUAGE:C>:${library}>>)
  endforeach()
  set_target_properties(bitmill_cuda_c PROPERTIES EXPORT_NAME cuda_c)
  bitmill_install_target(bitmill_cuda_c cuda_c ${unless_asked})
  install(FILES bindings/c/include/bitmill.h bindings/c/include/bitmill_cuda.h TYPE INCLUDE
          COMPONENT cuda_c ${unless_asked})
endif()

# ---- The package ----

set(any_architecture "")
if(NOT BITMILL_COMPILED AND NOT BITMILL_C AND NOT BITMILL_CUDA)
  set(any_architecture ARCH_INDEPENDENT)
endif()
configure_file(cmake/bitmillConfig.cmake.in ${generated}/bitmillConfig.cmake @ONLY)
write_basic_package_version_file(${generated}/bitmillConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion ${any_architecture})
install(FILES ${generated}/bitmillConfig.cmake ${generated}/bitmillConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT headers)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  if(any_architecture)
    set(CPACK_PACKAGE_FILE_NAME bitmill-${PROJECT_VERSION})
  endif()
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "${PROJECT_SOURCE_DIR}/(build|models|[.]git)/")
  include(CPack)
endif()
