// The registry: one line a format. It is included once for each instruction set and once for
// scalars, inside a namespace that defines the operations of scalar_ops.hpp.
//
// A policy specializes Policy<F> with
//
//   layout           a Layout
//   decode(in, out)  reads a block like Blocks, and tells the sink `out`, in the terms of Layout:
//     out.scale(floats), out.offset(floats)
//     out.minimums(i, words)        the minimums of groups 4i to 4i + 3, a byte each
//     out.codes(k, strip)           the codes of weights k to k + 15, a byte each
//     out.codes(k, strip, scale)    the same with their group's scale, from byte_as_pair; with
//                                   `float_groups`, from as_words
//                    The codes come last, in an order that depends on no data.
//                    Groups come in any order, but each whole and in ascending k. Without groups,
//                    strips come in any order. With an interleave, k is a position: see weight_at.
//   load(rows, at)   for float formats, in place of decode: consecutive weights, as by load_along
//   levels           optional, with a codebook: the codes that occur; see expanded_blocks.inl
//   encode(x, block) optional: writes one block, and says whether its scales are in range
//   store(r, block)  optional: writes the numbers that search.hpp found. That also reads
//     group_scales     with groups: the Bounds of their scales, and of their minimums
//     nibble_codes     where nibbles pick from a table: that table
//     exponents        where the scale is a power of two: the Bounds of its exponent

#include "bitmill/formats/fields.inl"

template <Format F>
struct Policy {};

// clang-format off
#include "bitmill/formats/families/nibble_blocks.inl"
#include "bitmill/formats/families/k_quants.inl"
#include "bitmill/formats/families/codebook_blocks.inl"
#include "bitmill/formats/families/two_bit_blocks.inl"
#include "bitmill/formats/families/fp4_blocks.inl"
#include "bitmill/formats/families/base3_blocks.inl"
#include "bitmill/formats/families/affine_blocks.inl"

#include "bitmill/formats/policies/f32.inl"
#include "bitmill/formats/policies/f16.inl"
#include "bitmill/formats/policies/bf16.inl"
#include "bitmill/formats/policies/q4_0.inl"
#include "bitmill/formats/policies/q4_1.inl"
#include "bitmill/formats/policies/q5_0.inl"
#include "bitmill/formats/policies/q5_1.inl"
#include "bitmill/formats/policies/q8_0.inl"
#include "bitmill/formats/policies/q8_1.inl"
#include "bitmill/formats/policies/q2_k.inl"
#include "bitmill/formats/policies/q3_k.inl"
#include "bitmill/formats/policies/q4_k.inl"
#include "bitmill/formats/policies/q5_k.inl"
#include "bitmill/formats/policies/q6_k.inl"
#include "bitmill/formats/policies/q8_k.inl"
#include "bitmill/formats/policies/iq1_s.inl"
#include "bitmill/formats/policies/iq1_m.inl"
#include "bitmill/formats/policies/iq2_xxs.inl"
#include "bitmill/formats/policies/iq2_xs.inl"
#include "bitmill/formats/policies/iq2_s.inl"
#include "bitmill/formats/policies/iq3_xxs.inl"
#include "bitmill/formats/policies/iq3_s.inl"
#include "bitmill/formats/policies/iq4_nl.inl"
#include "bitmill/formats/policies/iq4_xs.inl"
#include "bitmill/formats/policies/tq1_0.inl"
#include "bitmill/formats/policies/tq2_0.inl"
#include "bitmill/formats/policies/i2_s.inl"
#include "bitmill/formats/policies/mxfp4.inl"
#include "bitmill/formats/policies/nvfp4.inl"
#include "bitmill/formats/policies/q1_0.inl"
#include "bitmill/formats/policies/q2_0.inl"
#include "bitmill/formats/policies/pq2_0.inl"
#include "bitmill/formats/policies/ptq1_0.inl"
#include "bitmill/formats/policies/f8.inl"
#include "bitmill/formats/policies/nf4.inl"
#include "bitmill/formats/policies/affine.inl"

#include "bitmill/formats/families/expanded_blocks.inl"
// clang-format on
