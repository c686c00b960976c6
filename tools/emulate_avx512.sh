#!/usr/bin/env bash
# Run a statically linked x86-64 Linux program on a Skylake-X emulated by Bochs.
#
#   tools/emulate_avx512.sh [OPTIONS] STATIC_BINARY [ARGS...]
#
#   --copy PATH        copy a file or folder to the same path in the guest; may be repeated
#   --timeout SECONDS  give up after this long (default 600)
#   --verbose          show the kernel's log afterwards
#
# The guest has one core, 1 GiB of memory and no network. The program starts in a folder with the
# current one's path, and sees the BITMILL_* and GTEST_* variables. Its stdout and stderr both
# arrive on stdout. The exit status is the program's (128 + N after signal N), 124 after the
# timeout, or 125 if the emulation failed.
#
# The first run downloads Debian's cloud kernel into build/emulator/, without installing it.
set -euo pipefail

tools=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
cache=$(dirname "$tools")/build/emulator
memory_mib=1024
instructions_per_second=200000000  # sets the pace of the guest's clock

# Setting up tracing and BPF would take most of the boot. A kernel ignores names that it lacks.
skipped_initcalls=(
  trace_eval_init tracer_init_tracefs ftrace_check_for_weak_functions cubictcp_register
  bpf_rstat_kfunc_init bpf_prog_test_run_init bpf_tcp_ca_kfunc_init bpf_key_sig_kfuncs_init
  kfunc_init load_system_certificate_list i8042_init slab_sysfs_init
)
kernel_options=(
  "console=ttyS0,115200" panic=-1 reboot=triple
  # The boot ROM describes no hardware.
  acpi=off pci=off nolapic "tsc_early_khz=$((instructions_per_second / 1000))"
  # Bochs 2.7 misreports the size of the compacted XSAVE area, and Linux would turn AVX off.
  # It also lacks the APERF and MPERF registers, and would log every read of them.
  "clearcpuid=xsaves,xsavec,aperfmperf"
  # The rest saves time.
  mitigations=off cryptomgr.notests init_on_alloc=0 audit=0 lsm=capability ipv6.disable=1
  "initcall_blacklist=$(IFS=, && echo "${skipped_initcalls[*]}")"
)

fail() {
  echo "error: $*" >&2
  exit 125
}

usage() {
  sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}"
}

check_packages() {
  local package missing=()
  local needed=(bochs bochs-term bochsbios vgabios binutils cpio gcc libc6-dev lz4 xz-utils zstd)
  command -v dpkg-query >/dev/null || fail "this script needs Debian's packages"
  for package in "${needed[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} == 0)) ||
    fail "packages are missing. Run: sudo apt-get install --no-install-recommends ${missing[*]}"
}

# The little-endian unsigned integer of $3 bytes at offset $2 of the file $1.
read_integer() {
  od -An -j "$2" -N "$3" -t "u$3" "$1" | tr -d ' '
}

# Leaves the kernel, laid out as in memory, in $cache/kernel and its entry point in $cache/entry.
# Unpacking it here spares the emulated processor from doing so on every boot.
fetch_kernel() {
  local package image=$work/vmlinuz start size unpack entry
  package=$(apt-cache depends linux-image-cloud-amd64 2>/dev/null |
    awk '/Depends: linux-image-/ { print $2 }') || true
  [[ $package ]] || fail "apt does not know Debian's linux-image-cloud-amd64. Run apt-get update"
  echo "Downloading $package" >&2
  (cd "$work" && apt-get -qq download "$package" 2>apt.log) || fail "$(<"$work/apt.log")"
  dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$image"

  # The boot header locates the compressed ELF file. Its last four bytes are a length.
  start=$((($(read_integer "$image" 0x1f1 1) + 1) * 512 + $(read_integer "$image" 0x248 4)))
  size=$(($(read_integer "$image" 0x24c 4) - 4))
  case $(read_integer "$image" "$start" 1) in
    2) unpack=lz4 ;;
    40) unpack=zstd ;;
    253) unpack=xz ;;
    *) fail "$package is compressed in an unknown way" ;;
  esac
  head -c $((start + size)) "$image" | tail -c "$size" | "$unpack" -dc >"$work/vmlinux"

  # The PVH entry point is in Xen's ELF note 0x12.
  entry=$(readelf -nW "$work/vmlinux" |
    sed -nE 's/.*Xen.*0x00000012.*data: (..) (..) (..) (..).*/0x\4\3\2\1/p')
  [[ $entry ]] || fail "$package has no PVH entry point"
  objcopy -O binary "$work/vmlinux" "$work/kernel"
  echo "$entry" >"$cache/entry"
  mv "$work/kernel" "$cache/kernel"
}

make_initramfs() {
  local root=$work/root name path
  mkdir -p "$root"/{.job,dev,proc,sys,tmp} "$root$PWD"
  gcc -O1 -static -s "$tools/emulator/init.c" -o "$root/init"
  for path in "$binary" "${copies[@]}"; do
    cp -RL --parents "$(realpath -s "$path")" "$root"
  done
  printf '%s\0' "$(realpath -s "$binary")" "$@" >"$root/.job/arguments"
  printf '%s\0' "$PWD" >"$root/.job/directory"
  for name in "${!BITMILL_@}" "${!GTEST_@}"; do
    printf '%s=%s\0' "$name" "${!name}"
  done >"$root/.job/environment"
  (cd "$root" && find . -print0 | cpio --quiet -0 -o -H newc -R 0:0) >"$work/initramfs"
}

# Memory holds the kernel at 16 MiB, where it is linked, and the initramfs well clear of it.
make_machine() {
  local kernel_mib=16 initramfs_mib=96 initramfs_bytes
  initramfs_bytes=$(stat -c %s "$work/initramfs")
  ((initramfs_bytes < (memory_mib << 20) / 3)) || fail "the files are too large for the guest"
  cp "$cache/kernel" "$work/ram"
  dd if="$work/initramfs" of="$work/ram" bs=1M seek=$((initramfs_mib - kernel_mib)) status=none
  gcc -c "$tools/emulator/boot.S" -o "$work/boot.o" -DKERNEL_ENTRY="$(<"$cache/entry")" \
    -DCOMMAND_LINE="\"${kernel_options[*]}\"" -DMEMORY_BYTES=$((memory_mib << 20)) \
    -DKERNEL=$((kernel_mib << 20)) -DINITRAMFS=$((initramfs_mib << 20)) \
    -DINITRAMFS_BYTES="$initramfs_bytes"
  objcopy -O binary -j .text "$work/boot.o" "$work/rom"

  cat >"$work/bochsrc" <<EOF
cpu: model=corei7_skylake_x, ips=$instructions_per_second, reset_on_triple_fault=0
memory: guest=$memory_mib, host=$memory_mib
romimage: file=rom
optramimage1: file=ram, address=$(printf %#x $((kernel_mib << 20)))
clock: sync=none, time0=utc
display_library: term
plugin_ctrl: speaker=0, parallel=0
sound: driver=dummy
com1: enabled=1, mode=file, dev=console
com2: enabled=1, mode=file, dev=output
log: bochs.log
panic: action=fatal
EOF
  # Debian's Bochs starts in its debugger.
  printf 'continue\nquit\n' >"$work/commands"
}

run_machine() {
  local bochs_status=0 status
  cd "$work"
  touch console output bochs.log
  TERM=vt100 timeout -s KILL "$seconds" bochs -f bochsrc -rc commands </dev/null >screen 2>&1 &
  emulator=$!
  tail -c +1 -f -s 0.05 --pid "$emulator" output &
  wait "$emulator" 2>/dev/null || bochs_status=$?
  emulator=
  wait

  status=$(sed -nE 's/^exit status ([0-9]+)\r?$/\1/p' console)
  if [[ $status ]]; then
    if $verbose; then cat console >&2; fi
    exit "$status"
  fi
  cat console >&2
  if ((bochs_status == 137)); then
    echo "error: no result after $seconds seconds" >&2
    exit 124
  fi
  tail -n 15 screen bochs.log >&2
  fail "the guest stopped before the program ended"
}

# shellcheck disable=SC2317  # called by the EXIT trap
clean_up() {
  if [[ $emulator ]]; then kill -KILL -- "-$emulator" 2>/dev/null || true; fi
  rm -rf "$work"
}

copies=() seconds=600 verbose=false emulator=
while [[ ${1-} == -* ]]; do
  case $1 in
    -h | --help) usage && exit ;;
    --verbose) verbose=true && shift && continue ;;
    --copy) copies+=("${2-}") ;;
    --timeout) seconds=${2-} ;;
    *) fail "unknown option $1" ;;
  esac
  shift 2 || fail "$1 needs a value"
done
(($# > 0)) || { usage >&2 && exit 125; }
binary=$1
shift
$verbose || kernel_options+=(quiet)

check_packages
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "the timeout must be a positive whole number"
for path in "$binary" "${copies[@]}"; do
  [[ -e $path ]] || fail "$path does not exist"
done
headers=$(LC_ALL=C readelf -hl "$binary" 2>/dev/null) || true
[[ $headers == *X86-64* && -x $binary ]] || fail "$binary is not an x86-64 Linux program"
[[ $headers != *INTERP* ]] || fail "$binary is linked dynamically. Link it with -static"

mkdir -p "$cache"
work=$(mktemp -d "$cache/run.XXXXXX")
trap clean_up EXIT
set -E
trap 'fail "line $LINENO of ${BASH_SOURCE[0]} failed"' ERR
[[ -f $cache/kernel ]] || fetch_kernel
make_initramfs "$@"
make_machine
run_machine
