// One safetensors file:
//
//     the length of the header, in 64 bits | the header, in JSON | the tensors, without gaps
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitmill/checkpoint/json.hpp"
#include "bitmill/core/bytes.hpp"
#include "bitmill/core/checked.hpp"
#include "bitmill/files/downloads.hpp"
#include "bitmill/formats/float_codes.hpp"

namespace bitmill::detail::checkpoint {

inline constexpr std::size_t max_rank = 64;

/// Its last two dimensions are a matrix, and the others count experts. It has no alignment.
struct Tensor {
  std::string name;
  std::string_view type;
  std::vector<std::size_t> shape;  ///< No product of these overflows, even in bits.
  Bytes bytes;

  std::size_t cols() const { return shape.empty() ? 1 : shape.back(); }
  std::size_t rows() const { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }
  std::size_t experts() const {
    std::size_t product = 1;
    for (std::size_t i = 2; i < shape.size(); ++i) product *= shape[i - 2];
    return product;
  }
  std::size_t count() const { return experts() * rows() * cols(); }

  std::string described() const {
    std::string text = quote(name) + " is " + std::string(type) + " [";
    for (std::size_t i = 0; i < (std::min<std::size_t>)(shape.size(), 8); ++i)
      text.append(i == 0 ? "" : ", ").append(std::to_string(shape[i]));
    return text + "]";
  }
};

/// Reads a tensor of scales. Bytes without a sign are powers of two.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor) : data_(tensor.bytes.data()) {
    if (tensor.type == "F32") read_ = read<float>, size_ = 4;
    if (tensor.type == "F16") read_ = as<std::uint16_t, half_to_float>, size_ = 2;
    if (tensor.type == "BF16") read_ = as<std::uint16_t, bfloat_to_float>, size_ = 2;
    if (tensor.type == "F8_E4M3") read_ = as<std::uint8_t, e4m3_to_float>;
  }

  float operator[](std::size_t index) const { return read_(data_ + index * size_); }

 private:
  template <class Stored, float (*Widen)(Stored)>
  static float as(const void* from) {
    return Widen(read<Stored>(from));
  }

  static float power_of_two(std::uint8_t biased) {
    return std::bit_cast<float>(biased == 0 ? 1U << 22 : std::uint32_t{biased} << 23);
  }

  const std::byte* data_;
  float (*read_)(const void*) = as<std::uint8_t, power_of_two>;
  std::size_t size_ = 1;
};

inline constexpr auto bits_of_types = std::to_array<std::pair<std::string_view, std::size_t>>(
    {{"BOOL", 8},    {"U8", 8},      {"I8", 8},          {"U16", 16},        {"I16", 16},
     {"U32", 32},    {"I32", 32},    {"U64", 64},        {"I64", 64},        {"F16", 16},
     {"BF16", 16},   {"F32", 32},    {"F64", 64},        {"C64", 64},        {"F8_E4M3", 8},
     {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F6_E2M3", 6},
     {"F6_E3M2", 6}, {"F4", 4}});

inline Result<Tensor> read_tensor(const std::string& name, Json entry, Bytes data) {
  const auto type =
      std::find_if(bits_of_types.begin(), bits_of_types.end(),
                   [&](const auto& known) { return known.first == entry["dtype"].text(); });
  if (type == bits_of_types.end())
    return error(StatusCode::unsupported, "its dtype is ", entry["dtype"].shown());
  const std::vector<Json> sizes = entry["shape"].values(), offsets = entry["data_offsets"].values();
  if (sizes.size() > max_rank) return over_limit("its rank", sizes.size(), max_rank);
  if (sizes.empty() && !entry["shape"].is(nlohmann::json::array()))
    return invalid_file("its shape is ", entry["shape"].shown());

  Tensor tensor{name, type->first, {}, {}};
  std::optional<std::size_t> bound = 64;
  for (const Json size : sizes) {
    if (size.count()) bound = checked_mul(*bound, (std::max<std::size_t>)(*size.count(), 1));
    if (!size.count() || !bound) return invalid_file("its shape is ", entry["shape"].shown());
    tensor.shape.push_back(*size.count());
  }
  if (offsets.size() != 2 || !offsets[0].count() || offsets[1].count() < offsets[0].count())
    return invalid_file("its data_offsets are ", entry["data_offsets"].shown());
  const std::size_t begin = *offsets[0].count(), end = *offsets[1].count();
  if (end > data.size())
    return invalid_file("the file is truncated: its data end at byte ", end, " of ", data.size());
  if (tensor.count() * type->second != 8 * (end - begin))
    return invalid_file(tensor.described(), ", but has ", end - begin, " bytes");
  tensor.bytes = data.subspan(begin, end - begin);
  return tensor;
}

/// In the order of their data.
inline Result<std::vector<Tensor>> read_tensors(Bytes file) {
  if (file.size() <= 8 || file[8] != std::byte{'{'}) {
    if (Status status = check_download(file); !status.ok()) return status;
    return invalid_file("this is not a safetensors file: it starts with ",
                        quote(as_text(file).substr(0, 16)));
  }
  const auto length = read<std::uint64_t>(file.data());
  if (length > max_json_bytes)
    return over_limit("the length of the header", length, max_json_bytes);
  if (length > file.size() - 8) return header_overrun("its header of ", length, " bytes");
  const auto header = parse_object(as_text(file.subspan(8, static_cast<std::size_t>(length))));
  if (!header.ok()) return within(header.status(), "its header");

  const Bytes data = file.subspan(8 + static_cast<std::size_t>(length));
  std::vector<Tensor> tensors;
  for (const auto& item : header->items()) {
    if (item.key() == "__metadata__") continue;
    auto tensor = read_tensor(item.key(), item.value(), data);
    if (!tensor.ok()) return within(tensor.status(), "tensor ", quote(item.key()));
    tensors.push_back(*std::move(tensor));
  }
  const auto place = [](const Tensor& t) { return std::pair(t.bytes.data(), t.bytes.size()); };
  std::sort(tensors.begin(), tensors.end(),
            [&](const Tensor& a, const Tensor& b) { return place(a) < place(b); });
  const std::byte* next = data.data();
  for (const Tensor& tensor : tensors) {
    if (tensor.bytes.data() != next) {
      return invalid_file("tensor ", quote(tensor.name),
                          tensor.bytes.data() < next ? " overlaps another" : " follows a gap");
    }
    next += tensor.bytes.size();
  }
  const auto left = data.data() + data.size() - next;
  if (left != 0) return invalid_file("its last ", left, " bytes belong to no tensor");
  return tensors;
}

}  // namespace bitmill::detail::checkpoint
