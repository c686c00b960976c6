// The files of a Hugging Face folder: its settings, and the tensors of all its shards.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "bitmill/checkpoint/safetensors.hpp"
#include "bitmill/files/file_bytes.hpp"

namespace bitmill::detail::checkpoint {

inline constexpr std::size_t max_tensors = std::size_t{1} << 20;  ///< Over all shards.

// NOLINTNEXTLINE(bugprone-exception-escape): a null JSON value throws nothing as it is made
struct Folder {
  nlohmann::json config;
  nlohmann::json quantization;  ///< Null if there is none.
  std::vector<FileBytes> shards;
  std::map<std::string, Tensor, std::less<>> tensors;

  Status open(const std::filesystem::path& path, Access access) {
    std::error_code cause;
    if (!std::filesystem::is_directory(path, cause)) {
      return within(cause ? os_failure("open", cause)
                          : invalid_file("this is no folder; name the one that holds config.json"),
                    printable(path));
    }
    if (Status status = read_settings(path); !status.ok()) return status;
    if (!has(path / single_name) && has(path / index_name)) return read_shards(path, access);
    const auto only = only_shard(path);
    return only.ok() ? add_shard(*only, access) : only.status();
  }

  /// Lets the system take back the pages of a mapped tensor, until they are read again.
  void release(const Tensor& tensor) const {
    for (const FileBytes& shard : shards) shard.release(tensor.bytes);
  }

 private:
  static constexpr const char* single_name = "model.safetensors";
  static constexpr const char* index_name = "model.safetensors.index.json";

  static bool has(const std::filesystem::path& path) {
    std::error_code ignored;  // opening it will say what is wrong
    return exists(std::filesystem::symlink_status(path, ignored));
  }

  static Result<nlohmann::json> read_json(const std::filesystem::path& path) {
    const auto file = FileBytes::open(path, Access::map);
    Status status = file.status();
    if (status.ok() && file->bytes().size() > max_json_bytes)
      status = over_limit("its length", file->bytes().size(), max_json_bytes);
    if (!status.ok()) return within(status, printable(path));
    auto parsed = parse_object(without_python_numbers(as_text(file->bytes())));
    if (parsed.ok()) return parsed;
    status = check_download(file->bytes());
    return within(status.ok() ? parsed.status() : status, printable(path));
  }

  /// Some makers keep the settings in a file of their own, and name no method there.
  Status read_settings(const std::filesystem::path& path) {
    auto parsed = read_json(path / "config.json");
    if (!parsed.ok()) return parsed.status();
    config = *std::move(parsed);
    const auto take = [&](const nlohmann::json& from, const char* key, const char* method) {
      if (!quantization.is_null() || !Json(from)[key]) return;
      quantization = from[key];
      if (method != nullptr && quantization.is_object())
        quantization.emplace("quant_method", method);
    };
    if (Json(config)["quantization"]["bits"]) take(config, "quantization", "mlx");
    take(config, "quantization_config", nullptr);
    take(config, "compression_config", nullptr);
    if (config.contains("text_config")) take(config["text_config"], "quantization_config", nullptr);

    const bool gptq = has(path / "quantize_config.json"),
               modelopt = has(path / "hf_quant_config.json");
    if (!gptq && !modelopt) return {};
    auto own = read_json(path / (gptq ? "quantize_config.json" : "hf_quant_config.json"));
    if (!own.ok()) return own.status();
    if (modelopt) take(*own, "quantization", "modelopt");
    if (!gptq) return {};
    own->emplace("quant_method", "gptq");
    if (quantization.is_object()) own->update(quantization);
    quantization = *std::move(own);
    return {};
  }

  static Result<std::filesystem::path> only_shard(const std::filesystem::path& path) {
    if (has(path / single_name)) return path / single_name;
    std::vector<std::filesystem::path> found;
    std::error_code cause;
    for (std::filesystem::directory_iterator file(path, cause), end; !cause && file != end;
         file.increment(cause)) {
      if (file->path().extension() == ".safetensors") found.push_back(file->path());
    }
    if (cause) return within(os_failure("list", cause), printable(path));
    if (found.size() == 1 && to_utf8(found[0].filename()).find("-of-") == std::string::npos)
      return found[0];
    return error(StatusCode::not_found, printable(path), ": there is no ",
                 found.empty() ? "safetensors file" : index_name);
  }

  Status read_shards(const std::filesystem::path& path, Access access) {
    const auto index = read_json(path / index_name);
    if (!index.ok()) return index.status();
    const std::string place = printable(path / index_name);
    if (!Json(*index)["weight_map"].is_object())
      return invalid_file(place, ": it has no weight_map");
    std::set<std::string_view> opened;
    for (const auto& item : (*index)["weight_map"].items()) {
      const std::string_view name = Json(item.value()).text();
      // A name must not lead out of the folder.
      if (name.empty() || name.size() > 255 ||
          name.find_first_of(std::string_view("/\\:\0", 4)) != std::string::npos)
        return invalid_file(place, ": ", Json(item.value()).shown(), " is no name of a file");
      if (opened.insert(name).second) {
        Status status = add_shard(path / std::u8string(name.begin(), name.end()), access);
        if (!status.ok()) return status;
      }
      if (!tensors.contains(item.key()))
        return invalid_file(place, ": tensor ", quote(item.key()), " is not in ", quote(name));
    }
    return {};
  }

  Status add_shard(const std::filesystem::path& path, Access access) {
    auto file = FileBytes::open(path, access);
    auto listed = file.ok() ? read_tensors(file->bytes()) : file.status();
    if (!listed.ok()) return within(listed.status(), printable(path));
    if (tensors.size() + listed->size() > max_tensors)
      return over_limit("the number of tensors", tensors.size() + listed->size(), max_tensors);
    shards.push_back(*std::move(file));
    for (Tensor& tensor : *listed) {
      const std::string name = tensor.name;
      if (!tensors.emplace(name, std::move(tensor)).second)
        return invalid_file(printable(path), ": tensor ", quote(name), " is in another shard too");
    }
    return {};
  }
};

}  // namespace bitmill::detail::checkpoint
