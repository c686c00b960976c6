#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "bitmill/core/status.hpp"

#define ASSERT_OK(call) ASSERT_TRUE(::bitmill::support::succeeded(call))

namespace bitmill::support {

inline testing::AssertionResult succeeded(const Status& status) {
  return status.ok() ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << status.message();
}

/// The call failed with this code, and its message holds each of these words.
inline testing::AssertionResult refused(const Status& status,
                                        std::initializer_list<std::string_view> words,
                                        StatusCode code = StatusCode::invalid_argument) {
  const auto mentioned = [&](std::string_view word) {
    return status.message().find(word) != std::string::npos;
  };
  if (status.code() == code && std::all_of(words.begin(), words.end(), mentioned))
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "code " << static_cast<int>(status.code()) << ": " << status.message();
}

}  // namespace bitmill::support
