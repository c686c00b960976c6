# ./dev cuda and ./dev gpu

# Puts cuobjdump, nvdisasm and CUTLASS's headers in build/cuda-tools.
need_cuda_tools() {
  local tools=$root/build/cuda-tools list=$root/tools/requirements-cuda.txt
  cmp -s "$list" "$tools/requirements.txt" && return 0
  need_python --no-deps --upgrade --target "$tools" -r "$list"
  cp "$list" "$tools/requirements.txt"
}

# All that nvcc can show without a card.
check_cuda() {
  command -v nvcc >/dev/null || { echo "dev: nvcc is not on the PATH" >&2 && return 1; }
  need libgtest-dev libbenchmark-dev binutils clang-tidy
  need_cuda_tools
  build cuda bitmill_cuda bitmill_device_tests bitmill_layout_tests bitmill_bad_kernels \
    bitmill_bench_cuda bitmill_cuda_quickstart
  run_tests cuda --tests-regex '^(sass\.|cute\.|device\.RealRuntime|Packaging\.CudaComponent)'
  tidy cuda 'cuda_bench\.cpp' 'driver_test\.cpp'
}

# Gathers in build/offline what `./dev gpu` needs on a machine that has no network.
pack_for_card() {
  local offline=$root/build/offline package
  need libgtest-dev libbenchmark-dev
  need_cuda_tools
  rm -rf "$offline" && mkdir -p "$offline"
  cp -r "$root/build/cuda-tools/cutlass_library/source/include" "$offline"
  for package in libgtest-dev libxsimd-dev libbenchmark-dev \
    "$(dpkg-query -W -f '${Depends}' libbenchmark-dev | cut -d ' ' -f 1)"; do
    (cd "$offline" && apt-get download -qq "$package" && dpkg -x ./*.deb . && rm ./*.deb)
  done
  echo "dev: copy build/offline along with the working tree"
}

# It installs nothing. The card's own code comes with SM 75's PTX, which the tests also run.
run_on_card() {
  local sm
  sm=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader --id=0 | tr -d .) ||
    { echo "dev: nvidia-smi finds no card" >&2 && return 1; }
  [[ $sm != 90 ]] || sm=90a
  cmake -S "$root" --preset gpu -DCMAKE_CUDA_ARCHITECTURES="$sm-real;75-virtual"
  build gpu bitmill_device_tests bitmill_bench_cuda
  "$root/tools/run_on_card.sh" "$root/build/gpu" "$sm" "$@"
}
