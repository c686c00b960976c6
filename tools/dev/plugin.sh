# ./dev plugin: the llama.cpp plug-in, tested with the ggml of a pinned llama.cpp.

# Puts that ggml's source in build/ggml/source, and installs its libraries in build/ggml.
need_ggml() {
  local ggml=$root/build/ggml list=$root/tools/requirements-plugin.txt
  cmp -s "$list" "$ggml/requirements.txt" && return 0
  rm -rf "$ggml" && mkdir -p "$ggml/source"
  need_python pip
  "$root/build/venv/bin/pip" download -q --no-deps -r "$list" --dest "$ggml"
  tar -xf "$ggml"/*.tar.gz -C "$ggml/source" --strip-components=4 --no-same-owner \
    --wildcards --no-wildcards-match-slash '*/vendor/llama.cpp/ggml'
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
