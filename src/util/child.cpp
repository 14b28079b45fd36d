#include "util/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "util/failure.h"

namespace tranche {
namespace {

std::vector<std::string> environmentWith(const Variables& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view rest = *entry;
    if (!variables.contains(std::string(nextField(rest, '=')))) {
      entries.emplace_back(*entry);
    }
  }
  for (const auto& [name, value] : variables) {
    if (!value.empty()) {
      entries.push_back(std::string(name).append("=").append(value));
    }
  }
  return entries;
}

std::vector<char*> pointersTo(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

/// glibc has had memfd_create only since 2.27.
File fileInMemory() {
  constexpr unsigned kCloseOnExec = 1;
  return File(static_cast<int>(syscall(SYS_memfd_create, "errors", kCloseOnExec)));
}

/// Sockets, since writing to a pipe that the child has closed would raise SIGPIPE here.
std::pair<File, File> connectedPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Failure(Error::fromErrno("cannot make a socket pair"));
  }
  return {File(ends[0]), File(ends[1])};
}

}  // namespace

Child::Child(const std::vector<std::string>& command, const Variables& variables)
    : errors_(fileInMemory()) {
  File theirInput;
  File theirOutput;
  std::tie(input_, theirInput) = connectedPair();
  std::tie(output_, theirOutput) = connectedPair();
  fcntl(errors_.get(), F_SETFL, O_APPEND);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirInput.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirOutput.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors_.get(), STDERR_FILENO);
  errno = posix_spawnp(&pid_, command.front().c_str(), &actions, nullptr,
                       pointersTo(command).data(), pointersTo(environmentWith(variables)).data());
  posix_spawn_file_actions_destroy(&actions);
  if (errno != 0) {
    throw Failure(Error::fromErrno("cannot start ", Quoted{command.front()}));
  }
}

Child::~Child() {
  if (pid_ != 0) {
    kill(pid_, SIGKILL);
    reap();
  }
}

pid_t Child::pid() const {
  if (pid_ == 0) {
    fail("the process has finished");
  }
  return pid_;
}

int Child::reap() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void Child::receive(Nanos timeout) {
  pollfd watched{.fd = output_.get(), .events = POLLIN, .revents = 0};
  const timespec span = toTimespec(std::max(timeout, 0ns));
  if (ppoll(&watched, 1, &span, nullptr) <= 0) {
    return;
  }
  std::array<char, 4096> chunk{};
  const ssize_t count = read(output_.get(), chunk.data(), chunk.size());
  if (count > 0) {
    buffer_.append(chunk.data(), count);
  } else {
    output_ = File();
  }
}

std::optional<std::string> Child::readLine(Nanos timeout) {
  const Nanos deadline = monotonicNow() + timeout;
  while (buffer_.find('\n') == std::string::npos) {
    if (!output_ || monotonicNow() > deadline) {
      return std::nullopt;
    }
    receive(deadline - monotonicNow());
  }
  std::string line = buffer_.substr(0, buffer_.find('\n'));
  buffer_.erase(0, line.size() + 1);
  return line;
}

void Child::writeLine(const std::string& line) {
  const std::string text = line + "\n";
  send(input_.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::optional<int> Child::finish(Nanos timeout) {
  input_ = File();
  const Nanos deadline = monotonicNow() + timeout;
  while (output_ && monotonicNow() < deadline) {
    receive(deadline - monotonicNow());
  }
  for (siginfo_t info{}; monotonicNow() < deadline; sleepFor(1us)) {
    if (waitid(P_PID, pid(), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0) {
      return reap();
    }
  }
  kill(pid(), SIGKILL);
  reap();
  return std::nullopt;
}

std::string Child::errors() const {
  std::string text(errors_.facts().value_or(FileFacts{}).size, '\0');
  text.resize(std::max<ssize_t>(pread(errors_.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace tranche
