# ./dev lint: formatters and linters. It builds nothing.

# tidy PRESET [FILE PATTERN...]
tidy() {
  local log=$root/build/$1/clang-tidy.log
  run-clang-tidy -p "$root/build/$1" -j "$jobs" -quiet "${@:2}" >"$log" 2>&1 ||
    { cat "$log" && return 1; }
}

lint() {
  need libgtest-dev libbenchmark-dev clang clang-format clang-tidy libomp-dev "${open_mpi[@]}"
  cd "$root"
  git ls-files -z '*.hpp' '*.inl' '*.cpp' '*.c' '*.cu' '*.h' |
    xargs -0 clang-format --dry-run --Werror

  need_python -r tools/requirements.txt -r tools/requirements-bench.txt -r tools/requirements-lint.txt
  build/venv/bin/ruff check
  build/venv/bin/ruff format --check
  build/venv/bin/mypy tools examples/chat

  configure tidy
  tidy tidy
  # The files that only the build for Windows, and CMake itself, compile.
  clang-tidy --quiet tests/cpu/unaligned_moves_test.cpp cmake/best_isa.cpp -- \
    -std=c++20 -Iinclude -Itests -DBITMILL_TEST_DATA='""'
  # The outside projects of the packaging tests.
  clang-tidy --quiet tests/packaging/consumers/{product,cuda/upload}.cpp -- -std=c++20 -Iinclude \
    -DBITMILL_COMPILED
  clang-tidy --quiet tests/packaging/consumers/{c/product,cuda/count}.c -- -std=c99 -Ibindings/c/include
  # The program of ./dev compilers.
  clang-tidy --quiet tests/compilers/one_format.cpp -- -std=c++20 -Iinclude -DBITMILL_COMPILED
  echo "dev: lint is clean"
}
