# ./dev isas: the kernels of CPUs that the host is not.

# Emulators are slow, so they run every kernel but not every test.
# under_qemu CPU ISA, where ISA is the best that the CPU has
under_qemu() {
  local name filter='*FindsWhatIsEmulated:Epilogues.*'
  for name in AcrossPanels LargestSums RowsOfOne RoundTies NonFinite StridedBatches TakeAnyK \
    AtEveryBatchSize RaggedEdges KeepOutliers; do
    filter+=":*$name*_$2"
  done
  filter+=":FloatCodes.*/$2:*AreTheSameOnEveryTuned*/$2:Bfloat*/$2:Projections.InMixed*/$2:Projections.TakeAndGive*/$2:Tasks.GiveEachVisit*/$2"
  echo "dev: $2 on qemu's $1"
  BITMILL_EMULATED_ISA=$2 qemu-aarch64 -cpu "$1" build/arm/tests/bitmill_tests --gtest_brief=1 \
    --gtest_filter="$filter"
}

test_other_cpus() {
  need libgtest-dev googletest g++-aarch64-linux-gnu qemu-user clang-tidy
  cd "$root"
  build models bitmill_tests
  build arm bitmill_tests
  local x86=build/models/tests/bitmill_tests
  "$x86" --gtest_brief=1 --gtest_filter='*vnni:*vpopcnt' | grep -v -e Skipped -e 'does not run' &
  local models=$!
  under_qemu cortex-a72 neon
  under_qemu neoverse-n1 neon_dotprod
  wait "$models"
  under_qemu max neon_i8mm &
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
