// JSON from a checkpoint's files, read within limits and through calls that cannot throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bitmill/core/status.hpp"
#include "bitmill/files/messages.hpp"

namespace bitmill::detail::checkpoint {

inline constexpr std::size_t max_json_bytes = 100'000'000;  ///< The limit of safetensors itself.
inline constexpr std::size_t max_json_values = std::size_t{1} << 23;
inline constexpr std::size_t max_json_nesting = 64;

/// A value that may be absent, or of another type than was expected. `null` counts as absent.
class Json {
 public:
  Json() = default;
  Json(const nlohmann::json& value) : value_(value.is_null() ? nullptr : &value) {}

  explicit operator bool() const { return value_ != nullptr; }
  bool is_object() const { return value_ != nullptr && value_->is_object(); }
  bool is(const nlohmann::json& other) const { return value_ != nullptr && *value_ == other; }
  Json or_else(Json other) const { return value_ != nullptr ? *this : other; }

  Json operator[](const std::string& key) const {
    if (!is_object()) return {};
    const auto found = value_->find(key);
    return found == value_->end() ? Json() : Json(*found);
  }

  /// The elements of an array, or the values of an object.
  std::vector<Json> values() const {
    if (value_ == nullptr || !value_->is_structured()) return {};
    return {value_->begin(), value_->end()};
  }

  std::string_view text() const {
    const auto* const held = value_ != nullptr ? value_->get_ptr<const std::string*>() : nullptr;
    return held != nullptr ? *held : std::string_view();
  }

  /// Names of methods and formats come in either case.
  std::string lowercase() const {
    std::string lower(text());
    for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return lower;
  }

  std::optional<std::size_t> count() const {
    if (value_ == nullptr || !value_->is_number_unsigned() || *value_ > SIZE_MAX) return {};
    return value_->get<std::size_t>();
  }

  std::optional<double> number() const {
    if (value_ == nullptr || !value_->is_number()) return {};
    return value_->get<double>();
  }

  /// For a message, in which a number in quotation marks must not pass for a number.
  std::string shown() const {
    if (value_ == nullptr) return "nothing";
    if (text().find_first_of("-0123456789") == 0) return std::string("the text ") + quote(text());
    return quote(value_->is_string() ? std::string(text()) : value_->dump());
  }

 private:
  const nlohmann::json* value_ = nullptr;
};

/// A first pass, which allocates nothing for the values, and says what is wrong with a text.
class JsonCheck final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Status status;

  bool null() override { return counted(); }
  bool boolean(bool /*value*/) override { return counted(); }
  bool number_integer(number_integer_t /*value*/) override { return counted(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return counted(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
    return counted();
  }
  bool string(string_t& /*value*/) override { return counted(); }
  bool binary(binary_t& /*value*/) override { return counted(); }
  bool key(string_t& /*name*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return ++depth_, counted(); }
  bool start_array(std::size_t /*size*/) override { return ++depth_, counted(); }
  bool end_object() override { return --depth_, true; }
  bool end_array() override { return --depth_, true; }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& cause) override {
    const std::string_view text = cause.what();  // it opens with the exception's number
    status = invalid_file("this is not JSON: ",
                          escape(text.substr(text.find(' ') + 1, 200), NonAscii::escape));
    return false;
  }

 private:
  bool counted() {
    if (++values_ > max_json_values)
      status = over_limit("the number of JSON values", values_, max_json_values);
    if (depth_ > max_json_nesting)
      status = over_limit("the nesting of JSON", depth_, max_json_nesting);
    return status.ok();
  }

  std::size_t values_ = 0;
  std::size_t depth_ = 0;
};

inline Result<nlohmann::json> parse_object(std::string_view text) {
  if (text.size() > max_json_bytes)
    return over_limit("the length of the JSON", text.size(), max_json_bytes);
  JsonCheck check;
  if (!nlohmann::json::sax_parse(text, &check)) return check.status;
  nlohmann::json parsed = nlohmann::json::parse(text, nullptr, false);
  if (!parsed.is_object()) return invalid_file("the JSON is not an object");
  return Result<nlohmann::json>(std::move(parsed));
}

/// transformers writes `Infinity` and `NaN` into some configs, as Python does. They become `null`.
inline std::string without_python_numbers(std::string_view text) {
  std::string strict;
  bool quoted = false;
  while (!text.empty()) {
    std::size_t length = quoted && text[0] == '\\' ? 2 : 1;
    std::string_view piece = text.substr(0, length);
    quoted = quoted != (piece == "\"");
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (!quoted && text.starts_with(word)) piece = "null", length = word.size();
    }
    strict += piece;
    text.remove_prefix((std::min)(length, text.size()));
  }
  return strict;
}

}  // namespace bitmill::detail::checkpoint
