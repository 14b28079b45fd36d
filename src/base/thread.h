#pragma once

#include <pthread.h>

#include <csignal>

namespace tranche {

/// Tells the living threads apart.
inline const void* thisThread() {
  static constinit thread_local char marker;
  return &marker;
}

using PthreadCreate = decltype(&pthread_create);

/// Runs `object.run()` on a detached thread that no signal of the program's can land on.
/// False if none can be started, as when `create` is null.
template <typename Runnable>
bool startQuietThread(PthreadCreate create, Runnable& object) {
  if (create == nullptr) {
    return false;
  }
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  // On Linux this is per thread, and unlike pthread_sigmask it is in every libc.so.
  sigprocmask(SIG_SETMASK, &all, &previous);
  auto run = [](void* erased) -> void* {
    static_cast<Runnable*>(erased)->run();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const bool started = create(&thread, &attributes, run, &object) == 0;
  pthread_attr_destroy(&attributes);
  sigprocmask(SIG_SETMASK, &previous, nullptr);
  return started;
}

}  // namespace tranche
