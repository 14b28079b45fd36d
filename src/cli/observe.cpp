#include "cli/observe.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>

#include "state/ledger.h"
#include "state/units.h"
#include "util/failure.h"

namespace tranche::cli {
namespace {

struct Use {
  unsigned cards = 0;
  uint64_t peakBytes = 0;
  double percent = 0;
};

/// The most on any card, since the flags are the same for each.
Use useOf(const Grant& grant) {
  Ledger ledger;
  orFail(ledger.join(grant.ledger, 0600));
  Use use;
  for (const CardGrant& card : grant.cards()) {
    const LedgerCard& page = *orFail(ledger.card(card.id));
    const int64_t span = std::max<int64_t>({page.lastWorkAt - page.firstWorkAt, page.busy, 1});
    use.cards += page.peakBytes != 0 ? 1 : 0;
    use.peakBytes = std::max<uint64_t>(use.peakBytes, page.peakBytes);
    use.percent =
        std::max(use.percent, 100.0 * static_cast<double>(page.busy) / static_cast<double>(span));
  }
  return use;
}

void printAdvice(const Use& use) {
  if (use.cards == 0) {
    fmt::print(stderr, "tranche: the program used no GPU\n");
    return;
  }
  // Room for the part of a cap that is kept back, and for runs that differ a little.
  const uint64_t memory =
      roundUp(use.peakBytes + use.peakBytes / 50 + 32 * kMiB, 128 * kMiB) / kMiB;
  const int compute = std::clamp(static_cast<int>(std::ceil(use.percent * 1.05)), 1, 100);
  fmt::print(stderr,
             "tranche: memory peaked at {}, and the job had {:.1f}% of a card's time from its "
             "first work to its last.\n"
             "Ask for:\n  tranche run --memory {}Mi --compute {}\nor in a pod:\n"
             "  resources:\n    limits:\n      nvidia.com/gpu: {}\n      nvidia.com/gpumem: {}\n   "
             "   nvidia.com/gpucores: {}\n",
             inMiB(use.peakBytes).view(), use.percent, memory, compute, use.cards, memory, compute);
}

int relaySignalsUntilExit(pid_t child, const sigset_t& watched) {
  for (int status = 0;;) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&watched, &info);
    if (waitpid(child, &status, WNOHANG) == child) {
      return status;
    }
    // What the terminal sent has reached the child already.
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL) {
      kill(child, signal);
    }
  }
}

}  // namespace

void forkObserved(const Grant& grant) {
  sigset_t watched;
  sigset_t previous;
  sigemptyset(&watched);
  for (const int signal :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH}) {
    sigaddset(&watched, signal);
  }
  sigprocmask(SIG_BLOCK, &watched, &previous);
  const sighandler_t onChild = std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) {
    throw Failure(Error::fromErrno("cannot start the program"));
  }
  if (child == 0) {
    std::signal(SIGCHLD, onChild);
    sigprocmask(SIG_SETMASK, &previous, nullptr);
    return;
  }
  const int status = relaySignalsUntilExit(child, watched);
  printAdvice(useOf(grant));
  if (WIFSIGNALED(status)) {
    const rlimit noCore{};
    setrlimit(RLIMIT_CORE, &noCore);
    std::signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &watched, nullptr);
    raise(WTERMSIG(status));
  }
  std::exit(WEXITSTATUS(status));
}

}  // namespace tranche::cli
