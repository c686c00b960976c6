// What a caller may say about a model that its files cannot. See docs/gguf.md.
#pragma once

namespace bitmill {

/// The order of the weights within I2_S blocks. It depends on the CPU on which BitNet made the
/// file, and not on the one that reads it.
enum class I2sOrder { x86, arm };

struct GgufOptions {
  /// Copies the files instead of mapping them, so that they may change or vanish afterwards.
  bool read_into_memory = false;
  /// The caller applies the Hadamard transform that the prism.hadamard.* keys describe. Otherwise
  /// weights that need it come with it, and bitmill applies it.
  bool caller_applies_hadamard = false;
  /// With `arm`, the files are read into memory and put into the order of Format::I2_S.
  I2sOrder i2_s_order = I2sOrder::x86;
};

}  // namespace bitmill
