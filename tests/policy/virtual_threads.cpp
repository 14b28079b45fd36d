#include "policy/virtual_threads.h"

#include <linux/futex.h>

#include <algorithm>
#include <utility>

namespace tranche::test {
namespace {

VirtualThreads* instance = nullptr;

/// Linux at 250 Hz gives a busy thread 4 ms, and then as long to each hog on its core.
constexpr Nanos kTick = 4ms;

Nanos fromTimespec(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + Nanos(time.tv_nsec);
}

}  // namespace

VirtualThreads::VirtualThreads(int hogsPerCore, uint64_t seed)
    : hogsPerCore_(hogsPerCore), dice_(seed << 32U) {
  instance = this;
}

VirtualThreads::~VirtualThreads() {
  instance = nullptr;
}

VirtualThreads& VirtualThreads::get() {
  return *instance;
}

void VirtualThreads::start(void* owner, std::function<void()> body) {
  Thread& thread = threads_.emplace_back(Thread{owner, std::move(body), now_});
  thread.stack = std::make_unique_for_overwrite<std::array<char, kStackBytes>>();
  getcontext(&thread.context);
  thread.context.uc_stack = {thread.stack->data(), 0, kStackBytes};
  auto enter = [] {
    get().current_->body();
    get().current_->now = Nanos::max();
    get().yield();
  };
  makecontext(&thread.context, enter, 0);
}

VirtualThreads::Thread* VirtualThreads::earliest() {
  Thread& thread = *std::ranges::min_element(threads_, {}, &Thread::now);
  return thread.now < stopAt_ ? &thread : nullptr;
}

void VirtualThreads::yield() {
  Thread* from = std::exchange(current_, earliest());
  if (current_ != from) {
    swapcontext(from == nullptr ? &main_ : &from->context,
                current_ == nullptr ? &main_ : &current_->context);
  }
}

void VirtualThreads::runUntil(Nanos time) {
  stopAt_ = time;
  yield();
  now_ = time;
}

void VirtualThreads::work(Nanos time) {
  if (current_ == nullptr) {
    return;
  }
  current_->now += time;
  current_->overuse += hogsPerCore_ > 0 ? time : 0ns;
  for (; current_->overuse >= kTick; current_->overuse -= kTick) {
    current_->now += hogsPerCore_ * kTick;
  }
}

void VirtualThreads::catchUp() {
  if (current_ != nullptr) {
    yield();
  }
}

void VirtualThreads::sleep(const void* address, Nanos timeout) {
  Thread& thread = *current_;
  thread.now += timeout;
  thread.sleepsOn = address;
  yield();
  thread.sleepsOn = nullptr;
  if (hogsPerCore_ > 0) {
    // Linux lets a sleeper save nothing up. So all the CPU time that a thread uses, with that of
    // waking to cold caches, is made up to the hogs by late wake-ups.
    if (Nanos(dice_.between(1, (kTick / 2).count())) <=
        std::exchange(thread.overuse, 0ns) + 100us) {
      thread.now += Nanos(dice_.between(0, (hogsPerCore_ * kTick).count()));
    }
  }
  thread.now += dice_.between(60, 130) * 1us;
  yield();
}

void VirtualThreads::wake(const void* address) {
  for (Thread& thread : threads_) {
    thread.now = thread.sleepsOn == address ? std::min(thread.now, now()) : thread.now;
  }
}

}  // namespace tranche::test

using tranche::test::VirtualThreads;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" int __wrap_clock_gettime(clockid_t /*clock*/, timespec* time) {
  using namespace std::chrono_literals;
  VirtualThreads::get().work(25ns);
  *time = tranche::toTimespec(VirtualThreads::get().now());
  return 0;
}

extern "C" int __wrap_clock_nanosleep(clockid_t /*clock*/, int /*flags*/, const timespec* length,
                                      timespec* /*left*/) {
  VirtualThreads::get().sleep(nullptr, tranche::test::fromTimespec(*length));
  return 0;
}

extern "C" pid_t __wrap_getpid() {
  return 1;
}

extern "C" long __real_syscall(long number, ...);

extern "C" long __wrap_syscall(long number, void* first, long second, long third, timespec* fourth,
                               long fifth) {
  VirtualThreads& threads = VirtualThreads::get();
  if (number == SYS_getrandom) {
    *static_cast<uint64_t*>(first) = threads.random();
    return 0;
  }
  if (number != SYS_futex) {
    return __real_syscall(number, first, second, third, fourth, fifth);
  }
  threads.catchUp();
  if (static_cast<int>(second) == FUTEX_WAKE_PRIVATE) {
    threads.wake(first);
  } else if (static_cast<uint32_t>(third) == *static_cast<uint32_t*>(first)) {
    threads.sleep(first, tranche::test::fromTimespec(*fourth));
  }
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
