#include "limiter/process/process_state.h"

#include <pthread.h>

#include "limiter/log.h"

namespace tranche {
namespace {

constinit Mutex starting;

}  // namespace

Tenant& Tenant::start() {
  const KeepErrno keep;
  static constinit std::atomic<bool> watchesForks;
  if (!watchesForks.exchange(true)) {
    // The child has none of our threads, mappings or rows, and our locks may be held.
    pthread_atfork(nullptr, nullptr, [] {
      instance = nullptr;
      Passes::revokeAll();
      new (&starting) Mutex();
    });
  }
  const Lock lock(starting);
  if (instance != nullptr) {
    return *instance;
  }
  auto& tenant = makeImmortal<Tenant>();
  if (Terms::exist()) {
    const Result<> joined = tenant.terms.join();
    tenant.state = joined ? State::Limited : State::Broken;
    if (!joined) {
      report(Severity::Error, "CUDA will not start: ", joined.error().message());
    }
  }
  instance = &tenant;
  return tenant;
}

}  // namespace tranche
