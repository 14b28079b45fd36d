#include "policy/virtual_host.h"

#include <cstdlib>
#include <list>
#include <map>

#include "limiter/gate/gate.h"
#include "policy/virtual_board.h"
#include "policy/virtual_threads.h"
#include "support/scratch.h"
#include "util/failure.h"

namespace tranche::test {
namespace {

using Event = VirtualCard::Event;

/// What the calls take the host.
constexpr Nanos kLaunchCall = 4us;
constexpr Nanos kEventCall = 2500ns;
constexpr Nanos kQueryCall = 1us;
/// A kernel on an idle stream starts this much later than an event would fire.
constexpr Nanos kLaunchLatency = 900ns;
constexpr size_t kDriverQueue = 1020;
/// Memory on the host, which holds its own type.
constexpr unsigned kPinned = CU_MEMORYTYPE_HOST;
constexpr unsigned kPageable = 0;

class Process : public Program {
 public:
  Process(const Job& job, const std::string& ledgerPath, unsigned number, VirtualCard& card)
      : card_(card), stream_(card.addStream(job.limits && job.limits->overlaps)) {
    threads_.start(this, [this, &job] {
      for (;;) {
        job.load(*this);
      }
    });
    if (!job.limits) {
      return;
    }
    orFail(ledger_.join(ledgerPath, 0600));
    tenant_.ledger = &ledger_;
    tenant_.page = orFail(ledger_.card(CardId{}));
    tenant_.mpsGroup = job.limits->overlaps ? 1 : 0;
    tenant_.setLimits(*job.limits);
    gate_ = std::make_unique<Gate>(TenantCards(&tenant_, 1), number, "", CardId{});
    gate_->report({});
    clock_.start(nullptr);
    threads_.start(this, [this] {
      while (gate_->tendUntil(threads_.now() + 50ms)) {
        gate_->report({});
      }
    });
  }

  static Process& current() { return *static_cast<Process*>(VirtualThreads::get().currentOwner()); }

  void launch(Nanos length, uint64_t function) override {
    // A switch of threads at every launch would take most of the test's time.
    if (threads_.now() - caughtUpAt_ > 200us) {
      spin(0ns);
    }
    auto call = [&] {
      while (stream_.ops.size() >= kDriverQueue) {
        spin(20us);
      }
      threads_.work(kLaunchCall);
      VirtualCard::submit(stream_, {threads_.now() + kLaunchLatency, length});
      return CUDA_SUCCESS;
    };
    gate_ ? gate_->submit({clock_, CU_STREAM_LEGACY}, {workKey(&stream_, 0) + 2 * function, {}, 1},
                          call)
          : call();
  }

  void synchronise() override {
    spinUntil({CU_STREAM_LEGACY}, [&] { return stream_.ops.empty(); });
  }

  size_t mark() override {
    record(*makeEvent());
    return events_.size() - 1;
  }

  void await(size_t mark) override {
    Event& event = events_[mark];
    spinUntil({CUstream{}, reinterpret_cast<CUevent>(&event)},
              [&] { return event.firedAt.has_value(); });
  }

  void copyToHost(bool isPinned) override {
    spinUntil({.stream = CU_STREAM_LEGACY, .copiesTo = isPinned ? &kPinned : &kPageable},
              [&] { return isPinned || stream_.ops.empty(); });
  }

  void think(Nanos time) override { threads_.work(time); }
  Nanos elapsed() const override { return threads_.now() - VirtualThreads::kStart; }
  Nanos randomBetween(Nanos low, Nanos high) override {
    return Nanos(dice_.between(low.count(), high.count()));
  }

  Event* makeEvent() { return &events_.emplace_back(); }

  void record(Event& event) {
    threads_.work(kEventCall);
    ++eventsRecorded_;
    event.firedAt.reset();
    VirtualCard::submit(stream_, {threads_.now(), 0ns, &event});
  }

  void spin(Nanos time) {
    threads_.work(time);
    threads_.catchUp();
    card_.advance(caughtUpAt_ = threads_.now());
  }

  Nanos kernelTime() const { return stream_.kernelTime; }
  int eventsRecorded() const { return eventsRecorded_; }
  Nanos charged() const { return gate_ ? Nanos(tenant_.page->busy) : 0ns; }

 private:
  void spinUntil(const Gate::Awaited& awaited, FunctionRef<bool()> isOver) {
    auto call = [&] {
      for (spin(kQueryCall); !isOver();) {
        spin(std::clamp<Nanos>(stream_.queuedWork, 10us, 1ms));
      }
      threads_.work(10us);
      return CUDA_SUCCESS;
    };
    gate_ ? gate_->await(clock_, awaited, call) : call();
  }

  VirtualThreads& threads_ = VirtualThreads::get();
  VirtualCard& card_;
  VirtualCard::Stream& stream_;
  std::deque<Event> events_;
  Dice dice_{threads_.random()};
  Nanos caughtUpAt_{};
  int eventsRecorded_ = 0;

  Ledger ledger_;
  TenantCard tenant_;
  std::unique_ptr<Gate> gate_;
  EventClock clock_;
};

Event& eventOf(CUevent event) {
  return *reinterpret_cast<Event*>(event);
}

CUresult createEvent(CUevent* event, unsigned /*flags*/) {
  *event = reinterpret_cast<CUevent>(Process::current().makeEvent());
  return CUDA_SUCCESS;
}

CUresult recordEvent(CUevent event, CUstream /*stream*/) {
  Process::current().record(eventOf(event));
  return CUDA_SUCCESS;
}

CUresult queryEvent(CUevent event) {
  Process::current().spin(kQueryCall);
  return eventOf(event).firedAt ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult timeBetween(float* milliseconds, CUevent first, CUevent second) {
  if (queryEvent(second) != CUDA_SUCCESS || !eventOf(first).firedAt) {
    return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = (*eventOf(second).firedAt - *eventOf(first).firedAt) / 1.0ms;
  return CUDA_SUCCESS;
}

CUresult isNeverCapturing(CUstream /*stream*/, CUstreamCaptureStatus* /*status*/) {
  return CUDA_SUCCESS;
}

CUresult findMemoryType(unsigned /*count*/, CUpointer_attribute* /*asked*/, unsigned** answers,
                        const unsigned* address) {
  *answers[0] = *address;
  return CUDA_SUCCESS;
}

void bindDriver() {
  static CudaTable table;
  table.cuEventCreate.bind(reinterpret_cast<void*>(createEvent));
  table.cuEventRecord.bind(reinterpret_cast<void*>(recordEvent));
  table.cuEventQuery.bind(reinterpret_cast<void*>(queryEvent));
  table.cuEventElapsedTime.bind(reinterpret_cast<void*>(timeBetween));
  table.cuStreamIsCapturing.bind(reinterpret_cast<void*>(isNeverCapturing));
  table.cuPointerGetAttributes.bind(reinterpret_cast<void*>(findMemoryType));
  detail::boundTable<CudaTable> = &table;
}

/// Leaves the speeds out.
std::vector<Outcome> measure(const std::vector<Job>& jobs, const Conditions& conditions) {
  bindDriver();
  virtualBoard().clear();
  const Scratch scratch;
  const char* seed = std::getenv("TRANCHE_TEST_SEED");
  VirtualThreads threads(conditions.hogsPerCore, seed == nullptr ? 1 : std::stoull(seed));
  VirtualCard card(conditions.card, threads.now());
  std::list<Process> processes;
  for (int tenants = 0; const Job& job : jobs) {
    tenants += job.isSibling ? 0 : 1;
    processes.emplace_back(job, scratch / std::to_string(tenants), processes.size(), card);
  }
  std::vector<Outcome> outcomes(jobs.size());
  for (const auto& [stop, sign] :
       {std::pair(conditions.from, -100.0), std::pair(conditions.to, 100.0)}) {
    while (threads.now() < VirtualThreads::kStart + stop) {
      threads.runUntil(threads.now() + 10ms);
      if (conditions.meanwhile) {
        conditions.meanwhile(threads.now());
      }
    }
    card.advance(threads.now());
    for (auto outcome = outcomes.begin(); const Process& process : processes) {
      outcome->time += sign * process.kernelTime() / (conditions.to - conditions.from);
      outcome->events += sign * process.eventsRecorded() * 10ms / (conditions.to - conditions.from);
      outcome++->charged += sign * process.charged() / (conditions.to - conditions.from);
    }
  }
  return outcomes;
}

}  // namespace

std::vector<Outcome> run(const std::vector<Job>& jobs, const Conditions& conditions) {
  std::vector<double> alone;
  alone.reserve(jobs.size());
  for (const Job& job : jobs) {
    alone.push_back(
        measure({{job.load, std::nullopt}}, {conditions.from, conditions.to}).front().time);
  }
  std::vector<Outcome> outcomes = measure(jobs, conditions);
  for (size_t index = 0; index < jobs.size(); ++index) {
    outcomes[index].speed = 100 * outcomes[index].time / alone[index];
  }
  return outcomes;
}

}  // namespace tranche::test
