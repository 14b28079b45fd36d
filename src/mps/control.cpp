#include "mps/control.h"

#include <fmt/format.h>

#include "state/grant.h"
#include "state/visible_cards.h"
#include "util/lists.h"

namespace tranche::mps {
namespace {

constexpr Nanos kPatience = 10s;

Nanos usualDeadline() {
  return monotonicNow() + kPatience;
}

bool mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

/// The program has no fixed stream for its complaints.
Error complaintOf(const Child& program) {
  const std::vector<std::string> lines =
      splitList(program.unread() + "\n" + program.errors(), '\n');
  return lines.empty() ? Error(kControlProgram, " failed, or did not answer in time")
                       : Error(kControlProgram, " says ", Quoted{lines.front()});
}

/// An order that is refused is answered in words, which have no line that is a number.
std::vector<pid_t> pidsIn(const std::string& answer) {
  std::vector<pid_t> pids;
  for (const std::string& line : splitList(answer, '\n')) {
    if (const std::optional<uint64_t> pid = parseNumber(line)) {
      pids.push_back(static_cast<pid_t>(*pid));
    }
  }
  return pids;
}

}  // namespace

Control::Control(fs::path program, const fs::path& pipeFolder, Variables variables)
    : program_(std::move(program)), variables_(std::move(variables)) {
  variables_[std::string(kPipeFolderVariable)] = pipeFolder;
  // The commands and answers below are those of this version.
  variables_["CUDA_MPS_PROTOCOL_VERSION"] = "2";
}

Result<bool> Control::startDaemon(const std::string& card, const fs::path& logFolder,
                                  Users users) const {
  // A program that does not know a flag ignores all of them, and succeeds if a daemon runs.
  if (const Result<std::vector<Server>> running = servers();
      running || !meansNoDaemon(running.error())) {
    return running ? Result<bool>(false) : running.error();
  }
  Variables settings = variables_;
  settings.insert({{"CUDA_MPS_LOG_DIRECTORY", logFolder}, {std::string(kVisibleVariable), card}});
  std::vector<std::string> command{program_, "-d"};
  if (users == Users::All) {
    command.emplace_back("-M");
  }
  Child starter(command, settings);
  const bool hasStarted = starter.finish(kPatience) == 0;
  return hasStarted && servers() ? Result<bool>(true) : complaintOf(starter);
}

Result<std::string> Control::ask(const std::string& command, Nanos deadline) const {
  for (;; sleepFor(20ms)) {
    Child session({program_}, variables_);
    session.writeLine(command);
    if (session.finish(deadline - monotonicNow()) == 0 && !mentions(session.errors(), "Cannot")) {
      return session.unread();
    }
    // The daemon has one session at a time, and turns others away.
    if (!mentions(session.errors(), "Cannot send") || monotonicNow() > deadline) {
      return complaintOf(session);
    }
  }
}

void Control::quit() const {
  static_cast<void>(ask("quit -t 5", usualDeadline()));
}

Result<std::vector<Server>> Control::servers() const {
  const Nanos deadline = usualDeadline();
  const Result<std::string> list = ask("get_server_list", deadline);
  if (!list) {
    return list.error();
  }
  std::vector<Server> found;
  for (const pid_t pid : pidsIn(*list)) {
    const Result<std::string> status = ask(fmt::format("get_server_status {}", pid), deadline);
    const Result<std::string> clients =
        status ? ask(fmt::format("get_client_list {}", pid), deadline) : status;
    if (!clients) {
      return clients.error();
    }
    found.push_back({pid, mentions(*status, "FAULT"), pidsIn(*clients)});
  }
  return found;
}

bool Control::meansNoDaemon(const Error& failure) {
  return mentions(failure.message(), "Cannot find MPS control daemon");
}

void Control::shutDown(const Server& server) const {
  static_cast<void>(ask(fmt::format("shutdown_server {} -f", server.pid), usualDeadline()));
}

Result<> Control::terminateClients(const std::function<bool(pid_t)>& isChosen) const {
  const Result<std::vector<Server>> all = servers();
  if (!all) {
    return all.error();
  }
  const Nanos deadline = monotonicNow() + 3 * kPatience;
  Result<> outcome = Done{};
  for (const Server& server : *all) {
    for (const pid_t client : server.clients) {
      if (!isChosen(client)) {
        continue;
      }
      if (monotonicNow() > deadline) {
        return Error("terminate_client takes too long");
      }
      // The answer is a CUresult.
      const Result<std::string> answer =
          ask(fmt::format("terminate_client {} {}", server.pid, client), deadline);
      if (!answer || trimmed(*answer) != "0") {
        outcome = answer ? Error("terminate_client answers ", Quoted{trimmed(*answer)}, " for PID ",
                                 client)
                         : answer.error();
      }
    }
  }
  return outcome;
}

}  // namespace tranche::mps
