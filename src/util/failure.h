// Not for the limiter: these throw.
#pragma once

#include <stdexcept>
#include <string>

#include "base/result.h"

namespace tranche {

/// As env and timeout have them, so that they stand apart from a program's own.
enum class ExitStatus { Refused = 125, NotExecutable = 126, NotFound = 127 };

/// Ends the command with one line.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const Error& error, ExitStatus status = ExitStatus::Refused)
      : std::runtime_error(std::string(error.message())), status_(status) {}

  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

template <typename... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Failure(Error(parts...));
}

template <typename T, typename... Context>
T orFail(Result<T> result, const Context&... context) {
  if (!result) {
    fail(context..., result.error().message());
  }
  return std::move(*result);
}

}  // namespace tranche
