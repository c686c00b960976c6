#!/usr/bin/env bash
# What only a card can show, for `./dev gpu`: run_on_card.sh BUILD_FOLDER SM [benchmark options]
# Every step runs even if another fails, and leaves its log in BUILD_FOLDER/logs, or in $LOGS.
set -uo pipefail

build=$1 sm=$2
logs=${LOGS:-$build/logs}
mkdir -p "$logs"
rm -f "$logs/summary"
export BITMILL_REQUIRE_GPU=1

# step NAME SECONDS COMMAND...
step() {
  local start=$SECONDS verdict=passed
  timeout "$2" "${@:3}" >"$logs/$1.log" 2>&1 || verdict="FAILED (exit $?)"
  echo "$1: $verdict in $((SECONDS - start)) s" | tee -a "$logs/summary"
  [[ $verdict == passed ]] || tail -n 20 "$logs/$1.log"
}

# The sanitizers are slow, so they leave out the plans that differ little from these.
left_out=
for other in 80 86 87 89 100 103 110 120 121; do
  [[ $other == "$sm" ]] || left_out+=":*sm$other"
done

for tests in "$build"/tests/cuda/bitmill_device_*; do
  [[ -x $tests ]] || continue
  name=${tests##*_}
  step "$name" 170 "$tests" &
  # The driver compiles the PTX, and so runs the branches that stand in for newer instructions.
  step "$name-sm75-code" 170 env CUDA_FORCE_PTX_JIT=1 "$tests" &
  for tool in memcheck racecheck; do
    step "$name-$tool" 170 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      --report-api-errors no "$tests" --gtest_filter="-${left_out#:}" &
  done
done
wait

step benchmark 170 "$build/bench/cuda/bitmill_bench_cuda" --benchmark_counters_tabular=true \
  --benchmark_out="$logs/benchmark.json" "${@:3}"
cat "$logs/benchmark.log" "$logs/summary"
! grep -q FAILED "$logs/summary"
