#pragma once

#include <mutex>

namespace tranche {

/// A value that can only be reached with its lock held.
template <typename T>
class Guarded {
 public:
  template <typename Function>
  auto with(Function function) {
    const std::lock_guard lock(mutex_);
    return function(value_);
  }

 private:
  std::mutex mutex_;
  T value_;
};

}  // namespace tranche
