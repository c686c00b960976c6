// Faults in a pipeline of bulk copies and wgmma, which the harness must show.
#include "cuda/fixture.hpp"
#include "harness/machine.hpp"
#include "ptx_hopper.hpp"
#include "runtime.hpp"

namespace bitmill::detail::cu {
namespace {

enum class Flaw { none, no_wait_for_copy, no_wait_for_wgmma, wrong_parity, copy_never_starts };

constexpr unsigned tile_bytes = 16 * 128;

/// Twice through one stage: ones times a tile of ones, and then a tile of twos.
void pipeline_kernel(const std::byte* tiles, float* sum, Flaw flaw) {
  std::byte* const landing = ptx::shared() + tile_bytes;
  if (ptx::thread() == 0) ptx::prepare_landing(landing);
  Vec<float, 4> sums[2] = {};
  for (unsigned turn = 0; turn < 2; ++turn) {
    ptx::barrier();
    if (ptx::thread() == 0 && flaw != Flaw::copy_never_starts)
      ptx::copy_bulk(ptx::shared(), tiles + turn * tile_bytes, tile_bytes, landing);
    if (flaw != Flaw::no_wait_for_copy)
      ptx::wait_landing(landing, flaw == Flaw::wrong_parity ? 0 : turn);
    constexpr u32 ones = 0x3C00'3C00;
    ptx::wgmma_f16(sums, {ones, ones, ones, ones}, ptx::describe_rows(ptx::shared()));
    ptx::commit_wgmma();
    if (flaw != Flaw::no_wait_for_wgmma) ptx::wait_wgmma<0>();
  }
  ptx::wait_wgmma<0>();
  if (ptx::thread() == 127) ptx::store(sum, sums[1][3]);
}

/// Whether it is right under both schedules.
bool passes(Flaw flaw, gpu::Sm sm = gpu::Sm::sm90a) {
  harness::install(sm, 1);
  KernelLoader().load(pipeline_kernel);
  std::vector<std::uint16_t> halves(tile_bytes, 0x4000);
  std::fill_n(halves.begin(), tile_bytes / 2, 0x3C00);
  const support::DeviceBytes tiles(std::as_bytes(std::span(halves)));
  bool right = true;
  for (const bool second : {false, true}) {
    harness::machine().schedule = {second, second};
    const support::DeviceBytes sum(sizeof(float));
    const Status status = Queue{nullptr, 0}.launch(pipeline_kernel, {{}, 128, tile_bytes + 8},
                                                   tiles.span().data(), sum.floats(), flaw);
    right &= status.ok() && sum.read_floats()[0] == 48;
  }
  return right;
}

TEST(PlantedPipelines, PassOnlyWithoutAFlawAndOnHopper) {
  EXPECT_TRUE(passes(Flaw::none));
  EXPECT_FALSE(passes(Flaw::none, gpu::Sm::sm90));
  for (const Flaw flaw : {Flaw::no_wait_for_copy, Flaw::no_wait_for_wgmma, Flaw::wrong_parity,
                          Flaw::copy_never_starts})
    EXPECT_FALSE(passes(flaw)) << static_cast<int>(flaw);
}

}  // namespace
}  // namespace bitmill::detail::cu
