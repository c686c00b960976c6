# The error and the speed of each way to round X, on real models.

# compare_rounding [OPTION OF tools/compare_rounding.py...]
compare_rounding() {
  local folder=$root/build/rounding
  local results=$folder/rounding
  need_python -r "$root/tools/requirements.txt" -r "$root/tools/requirements-bench.txt"
  cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DBITMILL_C=ON -DBUILD_SHARED_LIBS=ON \
    -DBITMILL_TESTS=OFF -DBITMILL_EXAMPLES=OFF -DBITMILL_ISAS=native "-DBITMILL_FORMATS=Q4_K;Q8_0" \
    -DBITMILL_KERNEL_PARTS=1 >/dev/null
  cmake --build "$folder" --parallel "$jobs" --target bitmill_c >&2
  local library=$folder/bindings/c/libbitmill_c.so
  [[ $OSTYPE != darwin* ]] || library=${library%.so}.dylib
  "$root/build/venv/bin/python" "$root/tools/compare_rounding.py" "$results.svg" \
    --library "$library" "$@" | tee "$results.md"
  echo "dev: wrote $results.md and .svg"
}
