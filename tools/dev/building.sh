# Installing, building and testing: what every command of ./dev is made of.

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}
open_mpi=(libopenmpi-dev openmpi-bin)
settings=() # for CMake, beyond a preset's own
launcher=() # of CTest
test_seconds=600 # after which a test counts as hung

# need PACKAGE..., one command at a time
need() {
  command -v apt-get >/dev/null || return 0 # elsewhere CMake fetches the libraries
  (flock 9 && install_missing "$@") 9<"$root/dev"
}

install_missing() {
  local package missing=() as_root=()
  for package in g++ cmake ninja-build git ca-certificates libxsimd-dev libeigen3-dev nlohmann-json3-dev "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *" installed"* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "dev: installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq || true # one dead source should not stop the others
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}" >&2
}

# need_python PIP_ARGUMENT...
need_python() {
  need python3-venv
  python3 -m venv "$root/build/venv"
  "$root/build/venv/bin/pip" install -q "$@"
}

# need_micromamba WHAT
need_micromamba() {
  command -v micromamba >/dev/null && return 0
  echo "dev: $1 comes from conda-forge; install micromamba and put it on the PATH" >&2
  exit 1
}

# Debian has xsimd and nlohmann/json in /usr/include, whose other headers a compiler with its own C
# library must not see. This makes build/headers/include, which holds nothing else.
need_headers_alone() {
  need
  mkdir -p "$root/build/headers/include"
  ln -sf /usr/include/{xsimd,nlohmann} "$root/build/headers/include"
}

# configure PRESET
configure() {
  cmake -S "$root" --preset "$1" --log-level=WARNING ${settings[@]+"${settings[@]}"} >/dev/null
}

# build PRESET [TARGET...]
build() {
  configure "$1"
  cmake --build "$root/build/$1" --parallel "$jobs" --target "${2:-all}" "${@:3}" >&2
}

# run_tests PRESET [CTEST OPTION...]
run_tests() {
  ${launcher[@]+"${launcher[@]}"} ctest --test-dir "$root/build/$1" --parallel "$jobs" \
    --output-on-failure --no-tests=error --timeout "$test_seconds" "${@:2}"
}
