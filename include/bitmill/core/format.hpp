#pragma once

#include <cstdint>

namespace bitmill {

/// How weights are stored. The values below 160 are GGUF's tensor type ids.
enum class Format : std::uint32_t {
  F32 = 0,
  F16 = 1,
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q8_1 = 9,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  Q8_K = 15,
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ3_XXS = 18,
  IQ1_S = 19,
  IQ4_NL = 20,
  IQ3_S = 21,
  IQ2_S = 22,
  IQ4_XS = 23,
  IQ1_M = 29,
  BF16 = 30,
  TQ1_0 = 34,
  TQ2_0 = 35,
  I2_S = 36,
  MXFP4 = 39,
  NVFP4 = 40,
  Q1_0 = 41,
  Q2_0 = 42,
  F8_E4M3 = 43,
  PQ2_0 = 142,
  PTQ1_0 = 143,

  // What the weights of safetensors checkpoints are moved into. No GGUF file has these.
  A2_32 = 160,
  A2_64 = 161,
  A2_128 = 162,
  A3_32 = 163,
  A3_64 = 164,
  A3_128 = 165,
  A4_32 = 166,
  A4_64 = 167,
  A4_128 = 168,
  A5_32 = 169,
  A5_64 = 170,
  A6_32 = 171,
  A6_64 = 172,
  A8_32 = 173,
  A8_64 = 174,
  A8_F32 = 175,
  F8_64 = 176,
  NF4 = 177,
};

constexpr bool is_gguf_type(Format format) { return format < Format::A2_32; }

}  // namespace bitmill
