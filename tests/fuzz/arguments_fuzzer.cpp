// Calls matmul and dequantize with any shapes, strides, sizes, overlaps, formats and options.
//
// A call must succeed if and only if call.hpp allows it, and may write nothing but its output.
// Each buffer is as long as its view and no longer, so that ASan sees a step outside.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <vector>

#include "bitmill/cpu/matmul.hpp"
#include "bitmill/formats/dequantize.hpp"
#include "call.hpp"
#include "require.hpp"

namespace bitmill::fuzz {
namespace {

constexpr std::size_t largest_buffer = 1 << 15;

/// Draws arguments that are mostly right, or few calls would get past the first check.
class Dice {
 public:
  Dice(const std::uint8_t* data, std::size_t size) : input_(data, size) {}

  std::size_t below(std::size_t end) {
    return input_.ConsumeIntegralInRange<std::size_t>(0, end - 1);
  }
  bool rarely() { return below(16) == 15; }

  /// `usual`, a neighbour of it, or a neighbour of a power of two, where limits and overflows lie.
  std::size_t near(std::size_t usual) {
    if (!rarely()) return usual;
    const std::size_t base = below(2) == 0 ? usual : (std::size_t{2} << below(64));
    return base + below(9) - 4;
  }

  Weights weights(Format usual) {
    constexpr std::array scales{0.0F, -2.0F, std::numeric_limits<float>::infinity(),
                                std::numeric_limits<float>::quiet_NaN()};
    Weights w{rarely() ? Format{static_cast<std::uint32_t>(near(below(256)))} : usual,
              near(below(40)), near(16 * below(33)), 0, rarely() ? scales[below(4)] : 1.0F};
    if (below(2) == 1) w.row_stride = near(below(1024));
    const bool fits = w.has_valid_shape() && w.bytes() <= largest_buffer;
    const std::size_t right = fits ? static_cast<std::size_t>(w.bytes()) + 32 * below(2) : 64;
    w.size = near(right) % (2 * largest_buffer);
    return w;
  }

  Floats floats(std::size_t batch, std::size_t seq, std::size_t cols) {
    const std::size_t stride = near(cols + below(3) * below(200));
    return {near(batch), near(seq), near(cols), stride, near(seq * stride + below(3)), rarely()};
  }

 private:
  FuzzedDataProvider input_;
};

/// The memory of W, X and Y: a buffer each, or one that they share at any offsets.
class Memory {
 public:
  enum Part : std::size_t { w, x, y };

  Memory(Dice& dice, const std::array<std::size_t, 3>& sizes) {
    const bool shared = dice.below(4) == 3;
    for (const Part part : {w, x, y}) {
      homes_[part] = shared ? 0 : std::size_t{part};
      offsets_[part] = dice.below(shared ? 4096 : 4);
      const std::size_t size =
          std::max(buffers_[homes_[part]].size(), offsets_[part] + sizes[part]);
      buffers_[homes_[part]] = std::vector<std::byte>(size, filler);
    }
  }

  std::byte* start(Part part) { return buffers_[homes_[part]].data() + offsets_[part]; }
  bool is_shared() const { return homes_[y] == 0; }

  bool is_untouched() const {
    static const std::vector<std::byte> fresh(4 * largest_buffer, filler);
    return std::ranges::all_of(buffers_, [](const auto& buffer) {
      return buffer.empty() || std::memcmp(buffer.data(), fresh.data(), buffer.size()) == 0;
    });
  }

  /// As an I2_S trailer, four of these are a finite scale.
  static constexpr std::byte filler{0x21};

 private:
  std::array<std::vector<std::byte>, 3> buffers_;
  std::array<std::size_t, 3> homes_{}, offsets_{};
};

using Runs = std::vector<std::span<std::byte>>;

Runs runs_of(const Floats& view, std::byte* start) {
  Runs runs;
  for (std::size_t b = 0; !view.empty() && b < view.batch; ++b) {
    for (std::size_t s = 0; s < view.seq; ++s)
      runs.emplace_back(start + 4 * (b * view.batch_stride + s * view.stride), 4 * view.cols);
  }
  return runs;
}

Runs runs_of(const Weights& w, std::byte* start) {
  Runs runs;
  for (std::size_t row = 0; w.bytes() != 0 && row < w.runs(); ++row)
    runs.emplace_back(start + row * w.stride(), w.run_bytes());
  return runs;
}

bool any_overlap(const Runs& some, const Runs& others) {
  return std::ranges::any_of(some, [&](auto a) {
    return std::ranges::any_of(others, [&](auto b) {
      return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
    });
  });
}

/// Makes `call(x, w, y)`. `agree` is whether the arguments, if each is valid, suit one another.
template <class Call>
void check(Dice& dice, const Floats& x, const Weights& w, const Floats& y, bool agree, Call call) {
  bool valid = agree && w.is_valid() && x.is_valid(max_cols) && y.is_valid(max_rows);
  if (valid && std::max(x.bytes(), y.bytes()) > largest_buffer) return;
  const auto size_of = [](const Floats& view) {
    return static_cast<std::size_t>(std::min<Wide>(view.bytes(), largest_buffer));
  };
  Memory memory(dice, {w.size, size_of(x), size_of(y)});
  const Runs output = valid ? runs_of(y, memory.start(Memory::y)) : Runs();
  if (valid && memory.is_shared()) {
    valid = !any_overlap(output, runs_of(x, memory.start(Memory::x))) &&
            !any_overlap(output, runs_of(w, memory.start(Memory::w)));
  }

  const auto view_of = [&](const Floats& view, Memory::Part part) {
    float* const data = view.null ? nullptr : reinterpret_cast<float*>(memory.start(part));
    return BatchView<float>{data, view.batch, view.seq, view.cols, view.stride, view.batch_stride};
  };
  const WeightsView weights{
      w.format, {memory.start(Memory::w), w.size}, w.rows, w.cols, w.row_stride, w.scale};
  const Status status = call(view_of(x, Memory::x), weights, view_of(y, Memory::y));

  require(status.ok() || !valid, "a valid call succeeds", status.message());
  require(valid || !status.message().empty(), "an invalid call is refused, with a message");
  for (const std::span<std::byte> run : output) {
    if (valid) std::memset(run.data(), static_cast<int>(Memory::filler), run.size());
  }
  require(memory.is_untouched(), "only an accepted call writes, and only to its output");
}

Context& any_context(Dice& dice) {
  static std::array contexts{*Context::create({.isa = Isa::portable}), *Context::create()};
  return contexts[dice.below(contexts.size())];
}

template <Format F>
void try_matmul(Dice& dice) {
  const Weights w = dice.weights(F);
  const std::size_t batch = dice.near(1 + dice.below(2)), seq = dice.near(dice.below(20));
  const Floats x = dice.floats(batch, seq, w.cols), y = dice.floats(batch, seq, w.rows);
  const auto kind = static_cast<Activations>(dice.near(dice.below(3)));
  const bool same_rows = Wide{x.batch} * x.seq == Wide{y.batch} * y.seq &&
                         (x.batch == y.batch || std::min(x.batch, y.batch) <= 1);
  const bool agree =
      w.format == F && x.cols == w.cols && y.cols == w.rows && same_rows &&
      (kind == Activations::automatic || kind == Activations::f32 || kind == Activations::int8 ||
       kind == Activations::int8_outliers || kind == Activations::bf16);
  Context& context = any_context(dice);
  check(dice, x, w, y, agree, [&](auto in, const WeightsView& weights, auto out) {
    return matmul<F>(context, in, weights, out, {kind});
  });
}

void try_dequantize(Dice& dice) {
  const Weights w = dice.weights(formats()[dice.below(formats().size())].format);
  Floats y = dice.floats(1, w.rows, w.cols);
  y.batch = 1;
  check(dice, Floats{}, w, y, y.seq == w.rows && y.cols == w.cols,
        [](auto, const WeightsView& weights, auto out) {
          return dequantize(weights, {out.data, out.seq, out.cols, out.stride});
        });
}

}  // namespace
}  // namespace bitmill::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace bitmill;
  fuzz::Dice dice(data, size);
  switch (dice.below(3)) {
    case 0: fuzz::try_matmul<Format::Q4_0>(dice); break;
    case 1: fuzz::try_matmul<Format::I2_S>(dice); break;  // whose rows may straddle blocks
    default: fuzz::try_dequantize(dice);
  }
  return 0;
}
