# ./dev bench

bench() {
  local which=formats
  [[ ${1:--} == -* ]] || { which=$1 && shift; }
  [[ $which != onnx ]] || { compare_onnx; return; }
  [[ $which != torch ]] || { compare_torch "$@"; return; }
  local results=$root/build/bench/$which
  need libbenchmark-dev
  [[ $which != narrow ]] || need libopenblas-dev
  [[ $which != formats && $which != ternary ]] || need_python -r "$root/tools/requirements-bench.txt"
  rm -f "$root/build/bench/CMakeCache.txt" # so that new peers count
  build bench "bitmill_bench_$which"
  "$root/build/bench/bench/bitmill_bench_$which" --benchmark_out="$results.json" "$@"
  [[ $which == formats || $which == ternary ]] || return 0
  "$root/build/venv/bin/python" "$root/tools/report.py" "$which" "$results.json" "$results.svg" \
    --without Q2_0 NVFP4 F8_E4M3 | tee "$results.md"
  echo "dev: wrote $results.json, .md and .svg"
}

compare_onnx() {
  need_python -r "$root/tools/requirements.txt" onnx onnxruntime
  local library
  library=$(native_c_library onnx Q4_0)
  "$root/build/venv/bin/python" "$root/tools/compare_onnx.py" "$library"
}

# In an environment of its own, with the PyTorch that pip gives users.
compare_torch() {
  need python3-venv python3-dev
  local env=$root/build/torch
  python3 -m venv "$env"
  "$env/bin/pip" install -q "${root}[models]" torchao bitsandbytes -Cbuild-dir="$env/objects"
  "$env/bin/python" "$root/tools/compare_torch.py" "$@"
}
