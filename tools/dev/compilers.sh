# ./dev asan, tsan, windows and matrix: the tests under other compilers and under sanitizers.

# What only the matrix runs: the slowest test, on the slowest kernels.
repeats='*VeryManyRows*_portable'

# sanitized_tests PRESET CLANG_VERSION [CTEST OPTION...]
sanitized_tests() {
  need libgtest-dev "clang-$2" "libclang-rt-$2-dev"
  build "$1"
  # A sanitizer needs fixed ranges of addresses, which a kernel that randomizes widely may hand out.
  # Containers often refuse setarch, so the preset asan also links its programs at a fixed address.
  local launcher=()
  if setarch -R true 2>/dev/null; then launcher=(setarch -R); fi
  GTEST_FILTER=${GTEST_FILTER:--$repeats} run_tests "$1" "${@:3}"
}

test_on_windows() {
  need g++-mingw-w64-x86-64-posix googletest wine wine64
  need_headers_alone
  build windows

  # No installers, menus or debugger. Wine's services start before the tests, or CTest would wait
  # for them to close a test's output.
  (
    export WINEPREFIX=$root/build/wine WINEDEBUG=-all
    export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
    mkdir -p "$WINEPREFIX"
    trap 'wineserver --kill || true' EXIT
    { wineserver --persistent && wine wineboot; } &>"$root/build/wine.log" ||
      { cat "$root/build/wine.log" && exit 1; }
    GTEST_FILTER=${GTEST_FILTER:--$repeats} run_tests windows "$@"
  )
}

# The presets' own trees serve, so their next builds compile anew.
test_all_formats() {
  settings=(-DBITMILL_FORMATS= -DBITMILL_ISAS=)
  repeats=
  test_seconds=3600
  sanitized_tests asan 14
  sanitized_tests tsan 19
  test_on_windows
  test_other_cpus
  check_cuda
  BITMILL_DOWNLOADS=1 test_python
  check_oldest_nvcc
  link_for_other_systems
}
