# ./dev bench

bench() {
  local which=formats
  [[ ${1:--} == -* ]] || { which=$1 && shift; }
  local results=$root/build/bench/$which
  need libbenchmark-dev
  [[ $which != formats && $which != ternary ]] || need_python -r "$root/tools/requirements-bench.txt"
  rm -f "$root/build/bench/CMakeCache.txt" # so that new peers count
  build bench "bitmill_bench_$which"
  "$root/build/bench/bench/bitmill_bench_$which" --benchmark_out="$results.json" "$@"
  [[ $which == formats || $which == ternary ]] || return 0
  "$root/build/venv/bin/python" "$root/tools/report.py" "$which" "$results.json" "$results.svg" \
    --without Q2_0 NVFP4 | tee "$results.md"
  echo "dev: wrote $results.json, .md and .svg"
}
