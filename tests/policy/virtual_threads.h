// Threads on a virtual clock. The test is linked so that the limiter's clock, sleeps and futexes
// end up here, and so a second of many processes takes milliseconds and repeats exactly.
#pragma once

#include <ucontext.h>

#include <functional>
#include <list>
#include <memory>

#include "base/clock.h"
#include "base/random.h"

namespace tranche::test {

class VirtualThreads {
 public:
  static constexpr Nanos kStart = 1h;

  /// `hogsPerCore` other programs compete for each thread's core.
  VirtualThreads(int hogsPerCore, uint64_t seed);
  VirtualThreads(const VirtualThreads&) = delete;
  VirtualThreads& operator=(const VirtualThreads&) = delete;
  ~VirtualThreads();

  static VirtualThreads& get();

  /// `owner` is what `currentOwner` gives while `body` runs.
  void start(void* owner, std::function<void()> body);
  /// Runs the threads until the clock shows `time`.
  void runUntil(Nanos time);

  void* currentOwner() const { return current_->owner; }
  Nanos now() const { return current_ == nullptr ? now_ : current_->now; }
  uint64_t random() { return dice_.between(0, UINT64_MAX - 1); }

  /// Spends CPU time. The thread's clock may run ahead of the others' until it calls catchUp.
  void work(Nanos time);
  /// Lets every other thread reach this one's time. Call before touching what they share.
  void catchUp();
  /// Returns after `timeout`, or when `wake` is called with `address`.
  void sleep(const void* address, Nanos timeout);
  void wake(const void* address);

 private:
  static constexpr size_t kStackBytes = 128 << 10;

  struct Thread {
    void* owner;
    std::function<void()> body;
    Nanos now;
    /// CPU time that it has had beyond its fair part of the core.
    Nanos overuse{};
    const void* sleepsOn = nullptr;
    ucontext_t context{};
    std::unique_ptr<std::array<char, kStackBytes>> stack{};
  };

  Thread* earliest();
  void yield();

  const int hogsPerCore_;
  Dice dice_;
  std::list<Thread> threads_;
  Thread* current_ = nullptr;
  ucontext_t main_{};
  Nanos now_ = kStart;
  Nanos stopAt_{};
};

}  // namespace tranche::test
