// Opens all the files of a model. A split model is a run of complete GGUF files, named
// <stem>-00001-of-0000N.gguf and so on. Each has the split.* keys; the first has all the others.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "bitmill/core/array.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/files/file_bytes.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/gguf/header.hpp"
#include "bitmill/gguf/limits.hpp"
#include "bitmill/gguf/metadata.hpp"
#include "bitmill/gguf/placement.hpp"
#include "bitmill/gguf/trailing_bytes.hpp"

namespace bitmill::detail::gguf {

inline constexpr std::size_t default_alignment = 32;

/// What a file says of its place in the model. An unsplit model is shard 0 of 1.
struct SplitKeys {
  std::size_t index = 0;
  std::size_t count = 1;
  std::size_t model_tensors = 0;

  bool operator==(const SplitKeys&) const = default;
};

struct Shard {
  FileBytes file;
  Header header;  ///< Borrows from `file`.
  SplitKeys split;
  std::size_t alignment = default_alignment;
};

inline Result<SplitKeys> read_split_keys(const Header& header) {
  const SplitKeys unsplit{0, 1, header.tensors.size()};
  if (!header.metadata.contains("split.count")) return unsplit;
  const auto count = header.metadata.require("split.count");
  if (!count.ok()) return count.status();
  if (*count <= 1) return unsplit;  // Merging shards leaves the keys behind, with a count of 0.
  if (*count > max_shards) return over_limit("the number of shards", *count, max_shards);

  const auto index = header.metadata.require("split.no");
  if (!index.ok()) return index.status();
  if (*index >= *count) return invalid_file("split.no is ", *index, " but split.count is ", *count);
  const auto tensors = header.metadata.require("split.tensors.count");
  if (!tensors.ok()) return tensors.status();
  if (*tensors > max_tensors) return over_limit("the number of tensors", *tensors, max_tensors);
  return SplitKeys{*index, *count, *tensors};
}

/// How well a shard's bytes agree with an alignment, from worst to best.
enum class Agreement { none, but_for_trailing_bytes, exact };

inline Agreement agreement(Shard& shard, std::size_t alignment) {
  const auto is_misfit = [](const TensorEntry& tensor) {
    return fit(tensor) == Fit::too_little_room || fit(tensor) == Fit::too_much_room;
  };
  const Bytes file = shard.file.bytes();
  Header& header = shard.header;
  if (!place_tensors(header, file, alignment).ok() ||
      std::any_of(header.tensors.begin(), header.tensors.end(), is_misfit)) {
    return Agreement::none;
  }
  if (header.trailing_bytes == 0 && file.size() % alignment == 0) return Agreement::exact;
  // The end of the file proves nothing, but data in the header's padding disproves the alignment.
  const std::size_t data_start = (std::min)(round_up(header.size, alignment), file.size());
  return is_all_zeros(file.first(data_start).subspan(header.size))
             ? Agreement::but_for_trailing_bytes
             : Agreement::none;
}

/// A wrong alignment would shift all the data, and the tools that split models disagree about an
/// unusual one. Both state it in the first shard alone; then the gguf Python package pads every
/// shard to it, and llama-gguf-split pads none, not even the first.
inline Result<std::size_t> find_alignment(Shard& shard, std::size_t of_first_shard) {
  if (!shard.header.metadata.contains("general.alignment")) {
    if (of_first_shard == default_alignment) return default_alignment;
    const Agreement with_first = agreement(shard, of_first_shard);
    const bool inherited =
        with_first != Agreement::none && with_first >= agreement(shard, default_alignment);
    return inherited ? of_first_shard : default_alignment;
  }
  const auto stated = shard.header.metadata.require("general.alignment");
  if (!stated.ok()) return stated.status();
  if (*stated == 0) return invalid_file("general.alignment is 0");
  if (shard.split.count > 1 && shard.header.tensors.size() != 0 &&
      agreement(shard, *stated) < agreement(shard, default_alignment)) {
    return invalid_file("general.alignment is ", *stated, ", but the data is laid out for ",
                        default_alignment, ": the model was split wrongly");
  }
  return std::size_t{*stated};
}

inline Status place_shard(Shard& shard, const Shard& first) {
  const Result<std::size_t> alignment = find_alignment(shard, first.alignment);
  if (!alignment.ok()) return alignment.status();
  shard.alignment = *alignment;
  return place_tensors(shard.header, shard.file.bytes(), shard.alignment);
}

/// Opens one file and reads its header. Its tensors are not yet placed.
inline Result<Shard> read_shard(const std::filesystem::path& path, Access access) {
  Result<FileBytes> file = FileBytes::open(path, access);
  if (!file.ok()) return file.status();
  Result<Header> header = read_header(file->bytes());
  if (!header.ok()) return header.status();
  const Result<SplitKeys> split = read_split_keys(*header);
  if (!split.ok()) return split.status();
  return Shard{std::move(*file), std::move(*header), *split};
}

inline std::string shard_suffix(std::size_t index, std::size_t count) {
  const auto five_digits = [](std::size_t number) {
    return std::to_string(100000 + number).substr(1);
  };
  std::string suffix = "-";
  return suffix.append(five_digits(index + 1)).append("-of-").append(five_digits(count)) + ".gguf";
}

/// The path of shard `index`, given that of the shard with the keys `known`. Links are not
/// followed: download caches link these names to files that are named by their hashes.
inline Result<std::filesystem::path> shard_path(const std::filesystem::path& path,
                                                const SplitKeys& known, std::size_t index) {
  if (index == known.index) return path;
  const std::string suffix = shard_suffix(known.index, known.count);
  if (!to_utf8(path).ends_with(suffix)) {
    return invalid_file(printable(path), ": this is shard ", known.index + 1, " of ", known.count,
                        ", and the others can be found only if its name ends in ", suffix);
  }
  std::filesystem::path sibling = path.native().substr(0, path.native().size() - suffix.size());
  sibling += shard_suffix(index, known.count);
  return sibling;
}

inline Result<Shard> read_sibling(const std::filesystem::path& path, Access access,
                                  const SplitKeys& expected) {
  Result<Shard> shard = read_shard(path, access);
  if (shard.status().code() == StatusCode::not_found) {
    return error(StatusCode::not_found, "shard ", expected.index + 1, " of ", expected.count,
                 " is missing");
  }
  if (shard.ok() && shard->split != expected) {
    const SplitKeys& found = shard->split;
    return invalid_file("mismatched shard: it is part ", found.index + 1, " of ", found.count,
                        " of a model with ", found.model_tensors, " tensors, not part ",
                        expected.index + 1, " of ", expected.count, " of one with ",
                        expected.model_tensors);
  }
  return shard;
}

/// Every shard, in order, of the model that `path` is a part of. Together they hold exactly
/// `split.model_tensors` tensors. An error starts with the path of the file at fault.
inline Result<Array<Shard>> open_shards(const std::filesystem::path& path, Access access) {
  Result<Shard> given = read_shard(path, access);
  if (!given.ok()) return within(given.status(), printable(path));
  const SplitKeys split = given->split;

  Array<Shard> shards;
  if (Status status = shards.allocate(split.count); !status.ok()) return status;
  shards[split.index] = std::move(*given);
  std::size_t tensors = 0;
  for (std::size_t i = 0; i < split.count; ++i) {
    const Result<std::filesystem::path> file = shard_path(path, split, i);
    if (!file.ok()) return file.status();
    if (i != split.index) {
      Result<Shard> sibling = read_sibling(*file, access, {i, split.count, split.model_tensors});
      if (!sibling.ok()) return within(sibling.status(), printable(*file));
      shards[i] = std::move(*sibling);
    }
    const Status placed = place_shard(shards[i], shards[0]);
    if (!placed.ok()) return within(placed, printable(*file));

    tensors += shards[i].header.tensors.size();
    if (tensors > split.model_tensors || (i + 1 == split.count && tensors < split.model_tensors)) {
      return invalid_file(printable(*file), ": the shards up to this one hold ", tensors,
                          " tensors, but split.tensors.count is ", split.model_tensors);
    }
  }
  return {std::move(shards)};
}

}  // namespace bitmill::detail::gguf
