#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"
#include "util/child.h"
#include "util/files.h"

namespace tranche::mps {

constexpr const char* kControlProgram = "nvidia-cuda-mps-control";

/// The process that runs the kernels of its clients. PIDs are those of the daemon's namespace.
struct Server {
  pid_t pid = 0;
  /// It takes no new client, and the work of those that it has is lost.
  bool hasFault = false;
  std::vector<pid_t> clients;
};

/// Gives orders to one MPS daemon, through NVIDIA's program. Each has a deadline.
class Control {
 public:
  /// `variables` are for the program, and so for a daemon that it starts.
  Control(fs::path program, const fs::path& pipeFolder, Variables variables = {});

  enum class Users { One, All };

  /// Returns whether it was not running already. Only root can start one for all users.
  Result<bool> startDaemon(const std::string& card, const fs::path& logFolder, Users users) const;
  /// Also ends the servers, within a few seconds.
  void quit() const;

  /// Fails if no daemon answers.
  Result<std::vector<Server>> servers() const;
  /// Whether that failure means that there is no daemon, and not that it is slow to answer.
  static bool meansNoDaemon(const Error& failure);
  void shutDown(const Server& server) const;
  /// Takes the chosen clients' work off the card, after which they can be killed without harm to
  /// the others. Their CUDA calls fail from then on.
  Result<> terminateClients(const std::function<bool(pid_t)>& isChosen) const;

 private:
  Result<std::string> ask(const std::string& command, Nanos deadline) const;

  fs::path program_;
  Variables variables_;
};

}  // namespace tranche::mps
