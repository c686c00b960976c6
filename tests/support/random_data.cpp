#include "support/random_data.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <string>

#include "bitmill/formats/dequantize.hpp"
#include "bitmill/formats/quantize.hpp"

namespace bitmill::support {
namespace {

void draw_block(const FormatInfo& info, std::span<std::byte> block, std::mt19937& random) {
  std::vector<float> values(info.block_weights);
  const auto any_above = [&](float limit) {
    return std::any_of(values.begin(), values.end(),
                       [&](float w) { return !(std::abs(w) <= limit); });
  };
  do {
    // Without a scale, nearly every block of E4M3 would be too large.
    const unsigned kept = info.format == Format::F8_E4M3 ? 0xBF : 0xFF;
    for (std::byte& byte : block) byte = static_cast<std::byte>(random() & kept);
    dequantize({info.format, block, 1, values.size()}, {values.data(), 1, values.size()}).require();
  } while (any_above(16.0F) || !any_above(0.25F));
}

}  // namespace

std::vector<float> random_floats(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<float> recorded_states(const char* data_folder, const char* model, std::size_t count) {
  const std::string path = std::string(data_folder) + "/vectors/" + model + ".states";
  std::vector<std::uint16_t> halves(std::size_t{64} * 1536);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(halves.data()),
                 static_cast<std::streamsize>(2 * halves.size())))
    Status(StatusCode::io_error, "cannot read " + path).require();
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = detail::half_to_float(halves[i % halves.size()]);
  return values;
}

std::vector<float> spiky_floats(std::size_t count, unsigned seed, unsigned period) {
  constexpr float factors[] = {10, 30, 100, 10'000};
  std::vector<float> values = random_floats(count, seed);
  std::mt19937 random(~seed);
  for (float& value : values) {
    if (random() % period == 0) value *= factors[random() % 4];
  }
  return values;
}

std::vector<std::int32_t> random_columns(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::int32_t> columns(count);
  for (std::size_t k = 0; k < count; ++k)
    columns[k] = static_cast<std::int32_t>(random() % 2 == 0 ? k : ~k);
  std::shuffle(columns.begin(), columns.end(), random);
  return columns;
}

std::vector<std::byte> random_weights(Format format, std::size_t rows, std::size_t cols,
                                      unsigned seed) {
  const FormatInfo info = *format_info(format);
  const std::size_t blocks = rows * cols / info.block_weights;

  // Drawing is slow, so a large matrix picks its blocks from a pool.
  const std::size_t pool_blocks = std::min(blocks, 65536 / info.block_weights);
  std::vector<std::byte> pool(pool_blocks * info.block_bytes);
  std::mt19937 random(seed);
  if (info.block_weights == 1) {
    quantize({random_floats(pool_blocks, seed).data(), 1, pool_blocks}, format, pool).require();
  } else {
    for (std::size_t at = 0; at < pool.size(); at += info.block_bytes) {
      draw_block(info, {&pool[at], info.block_bytes}, random);
    }
  }
  if (blocks == pool_blocks) return pool;

  std::vector<std::byte> bytes(blocks * info.block_bytes);
  for (std::size_t at = 0; at < bytes.size(); at += info.block_bytes) {
    std::copy_n(&pool[random() % pool_blocks * info.block_bytes], info.block_bytes, &bytes[at]);
  }
  return bytes;
}

}  // namespace bitmill::support
