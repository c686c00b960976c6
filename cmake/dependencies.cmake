# Each dependency is an installed package if there is one, and a pinned download otherwise.
include(FetchContent)

function(bitmill_fetch name repository tag)
  message(STATUS "bitmill: no usable ${name} is installed; fetching ${tag}")
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON ${ARGN})
  FetchContent_MakeAvailable(${name})
endfunction()

# For header-only projects, whose own builds would add their tests and install rules to ours.
function(bitmill_fetch_headers name repository tag)
  bitmill_fetch(${name} ${repository} ${tag} SOURCE_SUBDIR no-build)
  FetchContent_GetProperties(${name} SOURCE_DIR folder)
  set(${name}_folder ${folder} PARENT_SCOPE)
endfunction()

# Sets bitmill_xsimd_headers, and bitmill_fetched_xsimd to the download's folder if there is one.
# Only the headers are taken: Debian's target also links to xtl, which it does not find and we do
# not use.
macro(bitmill_need_xsimd)
  if(NOT TARGET xsimd)
    find_package(xsimd CONFIG QUIET) # no version: its package accepts only its own major
  endif()
  if(TARGET xsimd AND NOT (xsimd_VERSION AND xsimd_VERSION VERSION_LESS 8.1))
    # Read now, since a parent project cannot see a target that is imported here.
    get_target_property(bitmill_xsimd_headers xsimd INTERFACE_INCLUDE_DIRECTORIES)
  else()
    bitmill_fetch_headers(xsimd https://github.com/xtensor-stack/xsimd.git 14.2.0)
    set(bitmill_fetched_xsimd ${xsimd_folder})
    set(bitmill_xsimd_headers ${xsimd_folder}/include)
  endif()
endmacro()

macro(bitmill_need_eigen)
  find_package(Eigen3 CONFIG QUIET)
  if(NOT TARGET Eigen3::Eigen)
    bitmill_fetch_headers(eigen https://gitlab.com/libeigen/eigen.git 3.4.0)
    add_library(Eigen3::Eigen INTERFACE IMPORTED)
    target_include_directories(Eigen3::Eigen INTERFACE ${eigen_folder})
  endif()
endmacro()

# Sets bitmill_json_headers, and makes the target bitmill_json of them.
macro(bitmill_need_json)
  find_package(nlohmann_json 3.11 CONFIG QUIET)
  if(TARGET nlohmann_json::nlohmann_json)
    get_target_property(bitmill_json_headers nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
  else()
    bitmill_fetch_headers(json https://github.com/nlohmann/json.git v3.12.0)
    set(bitmill_json_headers ${json_folder}/include)
  endif()
  add_library(bitmill_json INTERFACE IMPORTED)
  target_include_directories(bitmill_json INTERFACE ${bitmill_json_headers})
endmacro()

macro(bitmill_need_gtest)
  find_package(GTest 1.11 CONFIG QUIET)
  if(NOT TARGET GTest::gtest_main)
    set(INSTALL_GTEST OFF)
    bitmill_fetch(googletest https://github.com/google/googletest.git v1.15.2)
  endif()
endmacro()

macro(bitmill_need_benchmark)
  find_package(benchmark CONFIG QUIET)
  if(NOT TARGET benchmark::benchmark)
    set(BENCHMARK_ENABLE_TESTING OFF)
    set(BENCHMARK_ENABLE_INSTALL OFF)
    bitmill_fetch(benchmark https://github.com/google/benchmark.git v1.9.1)
  endif()
endmacro()
