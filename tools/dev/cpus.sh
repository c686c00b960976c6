# ./dev isas: the kernels of CPUs that the host is not.

# Emulators are slow, so they run every kernel but not every test.
# emulated_tests ISA...
emulated_tests() {
  local isa name filter='*FindsWhatIsEmulated'
  for isa in "$@"; do
    for name in AcrossPanels LargestSums RowsOfOne RoundTies NonFinite StridedBatches TakeAnyK; do
      filter+=":*$name*_$isa"
    done
  done
  echo "--gtest_filter=$filter"
}

# under_qemu ARCHITECTURE CPU ISA PROGRAM, where ISA is the best that the CPU has
under_qemu() {
  echo "dev: $3 on qemu's $2"
  BITMILL_EMULATED_ISA=$3 "qemu-$1" -cpu "$2" "$4" --gtest_brief=1 "$(emulated_tests "$3")"
}

test_other_cpus() {
  need libgtest-dev googletest g++-aarch64-linux-gnu qemu-user clang-tidy
  cd "$root"
  build models bitmill_tests
  build arm bitmill_kernel_tests
  local x86=build/models/tests/bitmill_tests arm=build/arm/tests/bitmill_kernel_tests
  "$x86" --gtest_brief=1 --gtest_filter='*vnni:*vpopcnt' | grep -v -e Skipped -e 'does not run' &
  local models=$!
  under_qemu aarch64 cortex-a72 neon "$arm"
  under_qemu aarch64 neoverse-n1 neon_dotprod "$arm"
  wait "$models"
  under_qemu aarch64 max neon_i8mm "$arm" &
  local i8mm=$!

  # The ordinary build, on CPUs that would fault on any instruction beyond theirs. Unlike a CPU,
  # qemu 7.2 flushes subnormal halves in vcvtph2ps, so that one test runs only on hardware.
  build default bitmill_tests
  local cpu
  for cpu in qemu64,-sse3:portable Haswell,check=off:avx2; do
    BITMILL_EMULATED_ISA=${cpu#*:} qemu-x86_64 -cpu "${cpu%:*}" build/default/tests/bitmill_tests \
      --gtest_brief=1 --gtest_filter="*FindsWhatIsEmulated:*KnownAnswers*/${cpu#*:}:*RoundTies*_${cpu#*:}:*StridedBatches*_${cpu#*:}-*SubnormalScale/avx2"
  done
  # Some tests take the best instruction set that there is. With the models, that is now AVX-VNNI.
  BITMILL_EMULATED_ISA=avx_vnni qemu-x86_64 -cpu Haswell,check=off "$x86" --gtest_brief=1 \
    --gtest_filter='*FindsWhatIsEmulated:FrontDoor.*Kernel*:TernaryDispatch.Follows*'
  wait "$i8mm"

  local flags
  for flags in --target=aarch64-linux-gnu '-include tests/support/instruction_models.hpp'; do
    # shellcheck disable=SC2086
    clang-tidy --quiet tests/flags/unit.cpp -- -std=c++20 -Iinclude -idirafter /usr/include $flags
  done
}
