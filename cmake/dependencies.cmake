# Each dependency is an installed package if there is one, and a pinned download otherwise.
include(FetchContent)

function(bitmill_fetch name repository tag)
  message(STATUS "bitmill: ${name} is not installed; fetching ${tag}")
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON)
  FetchContent_MakeAvailable(${name})
endfunction()

macro(bitmill_need_xsimd)
  if(NOT TARGET xsimd)
    find_package(xsimd CONFIG QUIET) # no version: its package accepts only its own major
  endif()
  if(NOT TARGET xsimd)
    bitmill_fetch(xsimd https://github.com/xtensor-stack/xsimd.git 14.2.0)
  elseif(xsimd_VERSION AND xsimd_VERSION VERSION_LESS 8.1)
    message(FATAL_ERROR "bitmill needs xsimd 8.1 or later, found ${xsimd_VERSION} in ${xsimd_DIR}")
  endif()
endmacro()

macro(bitmill_need_eigen)
  find_package(Eigen3 CONFIG QUIET)
  if(NOT TARGET Eigen3::Eigen)
    # Headers only: Eigen's own build would add its tests and install rules to ours.
    FetchContent_Declare(eigen GIT_REPOSITORY https://gitlab.com/libeigen/eigen.git GIT_TAG 3.4.0
                         GIT_SHALLOW ON SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(eigen)
    add_library(Eigen3::Eigen INTERFACE IMPORTED)
    target_include_directories(Eigen3::Eigen INTERFACE ${eigen_SOURCE_DIR})
  endif()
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
