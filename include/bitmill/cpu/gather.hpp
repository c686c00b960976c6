// Rows of weights by index, as an embedding table needs.
#pragma once

#include <cstdint>
#include <span>

#include "bitmill/core/any_view.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/packing/operand.hpp"
#include "bitmill/formats/format_set.hpp"

namespace BITMILL_DETAIL {

template <FormatSet Formats>
Status gather(const Operand& table, std::span<const std::int32_t> ids, const AnyView<void>& out);

}  // namespace BITMILL_DETAIL

namespace BITMILL_PUBLIC {

/// Writes row `ids[i]` of W to row i of `out`, with the values of dequantize(). An id that W lacks
/// is an error, and then nothing is written.
template <Format... Formats, detail::WeightsKind W = WeightsView>
Status gather_rows(const W& w, std::span<const std::int32_t> ids, AnyOutput out) {
  using namespace detail;
  const auto table = operand_of(w);
  if (!table.ok()) return table.status();
  if (!table->trits) {
    if (Status status = check_listed(accepted_formats<Formats...>, table->format); !status.ok())
      return status;
  }
  return gather<reached_formats<Formats...>>(*table, ids, ViewAccess::view(out));
}

}  // namespace BITMILL_PUBLIC

#if BITMILL_HEADER_ONLY
#include "bitmill/cpu/packing/gathering.hpp"
#endif
