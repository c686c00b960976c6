# ./dev python: the wheel, installed outside the tree, under pytest, mypy and clang-tidy.

python_env=$root/build/python/env

need_torch() {
  local list=$root/bindings/python/tests/requirements.txt
  cmp -s "$list" "$python_env/requirements.txt" && return 0
  need_micromamba PyTorch
  rm -rf "$python_env"
  micromamba create -q -y -p "$python_env" -c conda-forge python=3.12 pytorch-cpu pip >&2
  "$python_env/bin/pip" install -q -r "$list"
  cp "$list" "$python_env/requirements.txt"
}

# It links to the kernels of ./dev test, so that they are compiled only once.
build_wheel() {
  local work=$root/build/python component
  build default bitmill_compiled
  for component in headers compiled; do
    cmake --install "$root/build/default" --prefix "$work/prefix" --component "$component" >/dev/null
  done
  rm -rf "$work/wheel"
  "$python_env/bin/pip" wheel -q --no-deps --no-build-isolation --wheel-dir "$work/wheel" "$root" \
    -Cbuild-dir="$work/objects" -Ccmake.define.{BITMILL_INSTALLED,CMAKE_EXPORT_COMPILE_COMMANDS}=ON \
    -Ccmake.define.BITMILL_WERROR="${BITMILL_WERROR:-OFF}" -Ccmake.define.bitmill_ROOT="$work/prefix"
}

# test_python [PYTEST OPTION...]
test_python() (
  need libgtest-dev clang-tidy
  need_torch
  build_wheel
  outside=$(mktemp -d)
  trap 'rm -rf "$outside"' EXIT
  "$python_env/bin/pip" install -q --no-deps --target "$outside" "$root"/build/python/wheel/*.whl
  cd "$outside"
  PYTHONPATH=$outside "$python_env/bin/python" -m pytest -q -p no:cacheprovider "$root/bindings/python/tests" "$@"

  cd "$root/bindings/python"
  "$python_env/bin/mypy" --config-file mypy.ini --cache-dir "$root/build/python/mypy" src/bitmill
  # As one file, with the part for CUDA, which needs no toolkit to be read.
  printf '#include "%s"  // NOLINT(bugprone-suspicious-include)\n' "$PWD"/core/*.cpp \
    >"$root/build/python/UnifiedSource.cpp"
  clang-tidy --quiet -header-filter=/bindings/python/ "$root/build/python/UnifiedSource.cpp" -- \
    -std=c++20 -DBITMILL_COMPILED -DBITMILL_PYTHON_CUDA -I"$root/include" \
    -isystem "$python_env/include/python3.12" -isystem "$("$python_env/bin/python" -m nanobind --include_dir)"
)
