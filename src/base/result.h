#pragma once

#include <cerrno>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace tranche {

/// What went wrong, as one line for the user.
class Error {
 public:
  template <typename... Parts>
  explicit Error(const Parts&... parts) {
    message_.add(parts...);
  }

  /// Ends the message with what errno says.
  template <typename... Parts>
  static Error fromErrno(const Parts&... parts) {
    std::array<char, 128> buffer{};
    const char* reason = strerror_r(errno, buffer.data(), buffer.size());
    return Error(parts..., ": ", reason);
  }

  /// The same error, with where it happened in front.
  template <typename... Parts>
  Error within(const Parts&... parts) const {
    return Error(parts..., ": ", message());
  }

  std::string_view message() const { return message_.view(); }

 private:
  Text<1023> message_;
};

struct Done {};

/// A value, or the Error that stood in its way.
template <typename T = Done>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(const Error& error) : error_(error) {}

  explicit operator bool() const { return value_.has_value(); }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  const Error& error() const { return *error_; }

 private:
  std::optional<T> value_;
  std::optional<Error> error_;
};

}  // namespace tranche
