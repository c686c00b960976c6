// The lists of names in BITMILL_FORMATS and BITMILL_ISAS. Commas or colons stand between the
// names. CMake writes colons, since nvcc cuts a definition at each comma.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#define BITMILL_TEXT(...) #__VA_ARGS__
#define BITMILL_NAME_LIST(...) ::bitmill::detail::NameList(BITMILL_TEXT(__VA_ARGS__))

namespace bitmill::detail {

class NameList {
 public:
  constexpr explicit NameList(std::string_view text) : text_(text) {}

  template <class Predicate>
  constexpr bool all_of(const Predicate& holds) const {
    for (std::size_t at = 0, end = 0; at < text_.size(); at = end + 1) {
      end = (std::min)(text_.find_first_of(",: ", at), text_.size());
      if (end != at && !holds(text_.substr(at, end - at))) return false;
    }
    return true;
  }

  constexpr bool has(std::string_view name) const {
    return !all_of([name](std::string_view listed) { return listed != name; });
  }

  /// Whether each is the `name` of one of these.
  template <class Infos>
  constexpr bool are_among(const Infos& known) const {
    return all_of([&](std::string_view listed) {
      return std::any_of(known.begin(), known.end(),
                         [&](auto& info) { return info.name == listed; });
    });
  }

 private:
  std::string_view text_;
};

}  // namespace bitmill::detail
