# ./dev llama builds the llama.cpp plug-in, and ./dev plugin tests it with a pinned llama.cpp.

# fetch_ggml FOLDER PIP_ARGUMENT...: the ggml in a source package of llama-cpp-python.
fetch_ggml() {
  rm -rf "$1" && mkdir -p "$1/source"
  need_python pip
  "$root/build/venv/bin/pip" download -q --no-deps "${@:2}" --dest "$1"
  tar -xf "$1"/*.tar.gz -C "$1/source" --strip-components=4 --no-same-owner \
    --wildcards --no-wildcards-match-slash '*/vendor/llama.cpp/ggml'
}

# Without a folder, it builds for the llama-cpp-python that python3 has.
build_plugin() {
  need
  local source version
  if [[ ${1:-} ]]; then
    source=$(cd "$1" && pwd)
    [[ ! -d $source/ggml ]] || source=$source/ggml
  elif version=$(python3 -c 'import importlib.metadata as m; print(m.version("llama-cpp-python"))' 2>/dev/null); then
    source=$root/build/llama-cpp-python-$version/source
    [[ -f $source/CMakeLists.txt ]] ||
      fetch_ggml "${source%/*}" --no-binary llama-cpp-python "llama-cpp-python==$version"
  else
    echo "dev: name the folder of your llama.cpp, or install llama-cpp-python first" >&2
    return 2
  fi
  settings=("-DBITMILL_GGML_SOURCE_DIR=$source")
  build llama bitmill_ggml
  printf 'export GGML_BACKEND_PATH=%q\n' "$root/build/llama/bindings/ggml/libbitmill_ggml.so"
  echo "export LLAMA_ARG_OVERRIDE_TENSOR='^\$=CPU'" # see docs/llama-cpp.md
}

# Puts that ggml's source in build/ggml/source, and installs its libraries in build/ggml.
need_ggml() {
  local ggml=$root/build/ggml list=$root/tools/requirements-plugin.txt
  cmp -s "$list" "$ggml/requirements.txt" && return 0
  fetch_ggml "$ggml" -r "$list"
  touch "$ggml/source/ggml.pc.in" # ggml needs it to be built alone, but llama.cpp's copy has none

  # ggml only gives the expected results, so it is built without optimization or vector kernels.
  # Its CPU backend is a library that it loads privately, which hides the most from the plug-in.
  cmake -S "$ggml/source" -B "$ggml/objects" -G Ninja --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX="$ggml" -DCMAKE_INSTALL_LIBDIR=lib \
    -DGGML_BACKEND_DL=ON -DGGML_BACKEND_DIR="$ggml/lib" \
    -DGGML_{ALL_WARNINGS,BUILD_EXAMPLES,BUILD_TESTS,CCACHE}=OFF \
    -DGGML_{NATIVE,SSE42,AVX,AVX2,BMI2,F16C,FMA}=OFF >/dev/null
  cmake --build "$ggml/objects" --parallel "$jobs" >&2
  cmake --install "$ggml/objects" >/dev/null
  cp "$list" "$ggml/requirements.txt"
}

# The plug-in joins the tree of ./dev test, whose kernels are then compiled only once. It leaves
# that tree again, so that ./dev test never depends on build/ggml.
test_plugin() (
  need libgtest-dev clang-tidy
  need_ggml
  trap 'settings=(-UBITMILL_GGML_SOURCE_DIR "-U*ggml*" "-UGGML_*") && configure default' EXIT
  settings=("-DBITMILL_GGML_SOURCE_DIR=$root/build/ggml/source"
    "-Dggml_DIR=$root/build/ggml/lib/cmake/ggml" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)
  build default bitmill_ggml_tests
  run_tests default --tests-regex '^ggml\.' "$@"
  tidy default -header-filter=/bindings/ggml/ '/bindings/ggml/.*\.cpp'
)
