#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/file.h"

namespace tranche {

/// Changes to our own environment. An empty value removes the variable.
using Variables = std::map<std::string, std::string>;

/// A process that we talk to through its standard streams. Killed if it outlives this object.
class Child {
 public:
  Child(const std::vector<std::string>& command, const Variables& variables);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Throws once it has finished, since a signal to what is left of its number would go to others.
  pid_t pid() const;

  /// Empty if none comes in time, or if the output has ended.
  std::optional<std::string> readLine(Nanos timeout);
  bool hasEndedOutput() const { return !output_; }
  void writeLine(const std::string& line);

  /// Closes its input and waits. Returns its status as a shell would give it, or nothing if it
  /// had to be killed.
  std::optional<int> finish(Nanos timeout);

  /// Output that readLine has not returned.
  const std::string& unread() const { return buffer_; }
  std::string errors() const;

 private:
  void receive(Nanos timeout);
  int reap();

  pid_t pid_ = 0;
  File input_;
  File output_;
  File errors_;
  std::string buffer_;
};

}  // namespace tranche
