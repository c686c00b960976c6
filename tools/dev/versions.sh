# ./dev compilers: a small program with known answers, from the oldest and the newest compilers.
# ./dev matrix also links it for other systems, and tries the oldest nvcc.

debian_compilers=(g++-12 clang-14)
conda_compilers=(g++-16 clang-23)

# need_compiler g++-VERSION|clang-VERSION, which sets cxx to its path
need_compiler() {
  local version=${1##*-} prefix=$root/build/compilers/$1 package program
  case $1 in
    g++-[0-9]*) package=gxx program=g++ ;;
    clang-[0-9]*) package=clangxx program=clang++ ;;
    *) echo "dev: name a compiler like g++-15 or clang-20, not $1" >&2 && exit 2 ;;
  esac

  if [[ " ${debian_compilers[*]} " == *" $1 "* ]]; then
    need "$1"
    cxx=$program-$version
    return
  fi

  cxx=$prefix/bin/$program
  [[ ! -e $prefix/installed ]] || return 0
  need_micromamba "$1"
  echo "dev: installing $1" >&2
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge "$package=$version" >&2
  touch "$prefix/installed"
}

# test_compilers [COMPILER...]
test_compilers() {
  (($#)) || set -- "${debian_compilers[@]}" "${conda_compilers[@]}"
  need_headers_alone
  mkdir -p "$root/build/compilers"
  local compiler cxx program
  for compiler in "$@"; do
    need_compiler "$compiler"
    program=$root/build/compilers/one_format-$compiler
    "$cxx" -std=c++20 -O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror \
      -fno-exceptions -fno-rtti -I"$root/include" -isystem "$root/build/headers/include" \
      "$root/tests/compilers/one_format.cpp" -pthread -o "$program"
    printf 'dev: %s: ' "$compiler"
    "$program"
  done
}

# zig brings clang, and the headers and libraries of each system.
link_for_other_systems() {
  need_headers_alone
  need_python ziglang==0.17.1
  mkdir -p "$root/build/compilers"
  local target
  for target in aarch64-macos x86_64-macos aarch64-windows-gnu; do
    "$root/build/venv/bin/python" -m ziglang c++ -target "$target" -std=c++20 -O2 \
      -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror \
      -I"$root/include" -isystem "$root/build/headers/include" \
      "$root/tests/compilers/one_format.cpp" -o "$root/build/compilers/one_format-$target"
    echo "dev: linked for $target"
  done
}

# One file of each family of kernels.
check_oldest_nvcc() {
  local prefix=$root/build/compilers/nvcc-12.4 file
  [[ -e $prefix/bin/nvcc ]] || micromamba create -q -y -p "$prefix" -c conda-forge \
    cuda-{version,nvcc-tools,nvcc-impl,nvcc-dev_linux-64,cudart-dev}=12.4 >&2
  for file in matmul.cu dense/mma.cu ternary/tiled.cu blocks/{,halves/}sampled_formats.cu; do
    "$prefix/bin/nvcc" -ccbin g++ -std=c++20 --expt-relaxed-constexpr -diag-suppress=1675,2810 \
      -Werror=all-warnings -gencode=arch=compute_90a,code=sm_90a -DBITMILL_FORMATS=Q4_K \
      -I"$root/include" -I"$root/cuda" -I"$prefix/targets/x86_64-linux/include" \
      -c "$root/cuda/$file" -o "$prefix/kernel.o"
  done
  echo "dev: nvcc 12.4 compiles each family"
}
