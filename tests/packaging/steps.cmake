# The steps that the cases share. Including this empties WORK, the case's own folder.
include(${CMAKE_CURRENT_LIST_DIR}/inheritance.cmake)

set(consumers ${CMAKE_CURRENT_LIST_DIR}/consumers)
set(prefix "${WORK}/moved prefix")
set(consumer_build ${WORK}/consumer_build)

if(NOT IS_ABSOLUTE "${WORK}")
  message(FATAL_ERROR "Run this script through CTest")
endif()
file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})

# Any flag that a consumer sees is then bitmill's doing, and any download fails.
foreach(name CFLAGS CXXFLAGS LDFLAGS CMAKE_BUILD_TYPE CMAKE_COLOR_DIAGNOSTICS DESTDIR
             GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE)
  unset(ENV{${name}})
endforeach()
set(ENV{GIT_ALLOW_PROTOCOL} file)
set(ENV{GIT_CONFIG_GLOBAL} /dev/null)

# The tools of this build, and its xsimd.
set(cmake_configure ${CMAKE_COMMAND} -G ${GENERATOR} --no-warn-unused-cli
    -DCMAKE_MAKE_PROGRAM=${MAKE} -DCMAKE_CXX_COMPILER=${CXX}
    -Dxsimd_DIR=${XSIMD_PACKAGE} -DFETCHCONTENT_SOURCE_DIR_XSIMD=${XSIMD_DOWNLOAD})

# run(<command>...) must succeed. It sets `output`.
function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${WORK} RESULT_VARIABLE result
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT result EQUAL 0)
    list(JOIN ARGN " " command)
    message(FATAL_ERROR "${command}\nfailed (${result}):\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

# configure_bitmill(<option>...) in WORK/bitmill_build, as someone would who only installs it.
function(configure_bitmill)
  run(${cmake_configure} -S ${SOURCE} -B bitmill_build -DBITMILL_TESTS=OFF -DBITMILL_EXAMPLES=OFF
      ${ARGN})
endfunction()

# install_and_move(<build folder> <option>...) leaves the files in `prefix`.
function(install_and_move build)
  run(${CMAKE_COMMAND} -E env DESTDIR=${WORK}/staged
      ${CMAKE_COMMAND} --install ${build} --prefix /first ${ARGN})
  file(COPY ${WORK}/staged/first/ DESTINATION ${prefix})
  file(REMOVE_RECURSE ${WORK}/staged)
endfunction()

# Makes WORK/bitmill.git a repository of the working tree's files, which need not be a clone.
function(commit_working_tree)
  foreach(entry CMakeLists.txt LICENSE bench bindings cmake cuda examples include src tests)
    file(COPY ${SOURCE}/${entry} DESTINATION ${WORK}/bitmill.git)
  endforeach()
  run(git -C bitmill.git init)
  run(git -C bitmill.git add .)
  run(git -C bitmill.git -c user.name=test -c user.email=test@example.invalid commit -m bitmill)
  run(git -C bitmill.git tag v${VERSION})
endfunction()

# run_consumer(<project> <folder that bitmill's headers must come from> <option>...)
# It sets `build_log`.
function(run_consumer project headers)
  run(${cmake_configure} -S ${project} -B ${consumer_build} -DCONSUMERS=${consumers}
      -DCMAKE_PREFIX_PATH=${prefix} -DVERSION=${VERSION} ${ARGN})
  run(${CMAKE_COMMAND} --build ${consumer_build} --verbose)
  set(build_log "${output}" PARENT_SCOPE)
  expect_plain_commands("${output}" ${headers})
  expect_nothing_else(${consumer_build})
  run(${consumer_build}/app ${VERSION})
endfunction()

# pkg_config(<package>) sets `flags` to those of the package in `prefix`, and of no other copy.
function(pkg_config package)
  file(GLOB_RECURSE file ${prefix}/${package}.pc)
  cmake_path(GET file PARENT_PATH folder)
  set(xsimd_folder ${XSIMD_PACKAGE}/../../pkgconfig)
  set(ENV{PKG_CONFIG_PATH} "${folder}:${xsimd_folder}:$ENV{PKG_CONFIG_PATH}")
  run(pkg-config --exact-version=${VERSION} ${package})
  run(pkg-config --cflags --libs ${package})
  separate_arguments(flags UNIX_COMMAND "${output}")
  expect_plain_flags("${flags}" ${prefix}/include)
  set(flags ${flags} PARENT_SCOPE)
endfunction()
