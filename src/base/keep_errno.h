#pragma once

#include <cerrno>

namespace tranche {

/// Puts errno back at the end of the scope: our system calls are not the program's business.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace tranche
