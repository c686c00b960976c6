#include "subjects.hpp"

#include <map>
#include <random>

#include "bitmill/formats/registry.hpp"
#include "support/random_data.hpp"

namespace bitmill::bench {
namespace {

template <class HostWeights>
std::vector<cuda::Weights> upload_copies(const HostWeights& w, std::size_t count) {
  const cuda::Device device = value_of(cuda::Device::open());
  std::vector<cuda::Weights> copies;
  while (copies.size() < count) copies.push_back(value_of(cuda::Weights::upload(device, w)));
  return copies;
}

}  // namespace

std::size_t Subject::bytes() const { return shape.n * *row_bytes(format, shape.k); }

Subject of_format(Format format, Shape shape) {
  return {std::string(name(format)), shape, format, [=](std::size_t copies) {
            const auto bytes = support::random_weights(format, shape.n, shape.k, 1);
            return upload_copies(WeightsView{format, bytes, shape.n, shape.k}, copies);
          }};
}

Subject of_trits(const std::string& title, Shape shape, int rarity, std::size_t tile_period) {
  return {title, shape, Format::TQ2_0, [=](std::size_t copies) {
            constexpr std::size_t tile = 128;  // a multiple of any kernel's
            const std::size_t words = shape.k / 32;
            std::vector<std::uint32_t> plus(shape.n * words), minus(plus.size());
            std::mt19937 random(1);
            for (std::size_t at = 0; at < plus.size(); ++at) {
              if ((at / words / tile + at % words * 32 / tile) % tile_period != 0) continue;
              std::uint32_t used = ~0U;
              for (int i = 0; i < rarity; ++i) used &= static_cast<std::uint32_t>(random());
              plus[at] = used & static_cast<std::uint32_t>(random());
              minus[at] = used ^ plus[at];
            }
            const std::vector<float> scales(shape.n, 1.0F);
            return upload_copies(
                value_of(TernaryWeights::from_planes(plus, minus, scales, shape.n, shape.k)),
                copies);
          }};
}

std::size_t copies_for(std::size_t bytes) {
  int l2_bytes = 0;
  require(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, 0));
  return detail::ceil_div(4 * static_cast<std::size_t>(l2_bytes), bytes);
}

const std::vector<cuda::Weights>& copies_of(const Subject& subject) {
  static std::pair<std::string, Shape> held;
  static auto& copies = *new std::vector<cuda::Weights>;  // the runtime shuts down before statics
  if (held != std::pair(subject.name, subject.shape)) {
    held = {};
    copies.clear();
    copies = subject.upload(copies_for(subject.bytes()));
    held = {subject.name, subject.shape};
  }
  return copies;
}

DeviceBuffer random_matrix(Format format, std::size_t values) {
  static std::map<Format, std::vector<std::byte>> patterns;
  std::vector<std::byte>& pattern = patterns[format];
  if (pattern.empty()) pattern = support::random_weights(format, 1, 1'000'003, 1);
  return {values * format_info(format)->block_bytes, pattern};
}

}  // namespace bitmill::bench
