#include "limiter/metering/interference.h"

#include <algorithm>

namespace tranche {
namespace {

constexpr double nanoseconds(Nanos time) {
  return static_cast<double>(time.count());
}

constexpr double kSliceLength = nanoseconds(Interference::kSlice);
/// An H200 switches between processes in 0.14 to 0.2 ms. This only bounds the charge from below, so
/// a card that switches faster is charged as exactly.
constexpr double kSlowestSwitch = nanoseconds(250us);

/// The part of the card's time that the others cannot have used, by the load that they publish.
double partLeftBy(const Interleaved& others) {
  // That load leaves out the gaps between kernels.
  constexpr double kMargin = 1.25;
  return std::max(1 - kMargin * others.load / 100, 0.0);
}

/// The weight that the sums keep when `time` is added to them.
double fading(Nanos time) {
  constexpr double kMemory = nanoseconds(50ms);
  return kMemory / (kMemory + nanoseconds(time));
}

}  // namespace

void Interference::noteInterleaved(Interleaved others, Nanos now) {
  if (isShared() != others.mayRun) {
    (isShared() ? aloneFrom_ : aloneUntil_) = now;
  }
  others_ = others;
}

void Interference::noteAlone(const Timing& timing) {
  const double kept = fading(timing.measured);
  alone_ = {kept * alone_.measured + nanoseconds(timing.measured),
            kept * alone_.expected + nanoseconds(timing.expected),
            kept * alone_.error + nanoseconds(abs(timing.measured - timing.expected))};
  carried_ = 0ns;
  // The estimates that were in doubt are being replaced.
  shared_ = {kept * shared_.measured, kept * shared_.estimate, kept * shared_.lowerBound,
             kept * shared_.upperBound};
}

bool Interference::isTooLow() const {
  // One late batch proves nothing.
  return shared_.lowerBound > shared_.estimate + kSliceLength;
}

Nanos Interference::leastOwnPart(Nanos took) const {
  // The others take no more than their load, and no more than a slice each for each of ours.
  const double part = std::max(partLeftBy(others_), 1.0 / (others_.processes + 1));
  return std::max(kSlice, Nanos(static_cast<int64_t>(part * nanoseconds(took))));
}

Nanos Interference::ownPart(const Timing& timing, bool isHostBound) {
  const double measured = nanoseconds(timing.measured);
  // The table leaves out the gaps between queued kernels, and launches that are seldom long.
  const double correction =
      isHostBound || alone_.expected == 0 ? 1 : alone_.measured / alone_.expected;
  const double estimate = correction * nanoseconds(timing.expected);

  const double load = std::min(others_.load / 100.0, 1.0);
  const double switches = (others_.processes + 1) * kSlowestSwitch;
  const double likely = std::max(
      nanoseconds(timing.backlog) * partLeftBy(others_) - (timing.waitedForSlice ? switches : 0),
      0.0);
  const double lowerBound = likely / (1 + switches / kSliceLength);
  const double kept = fading(timing.measured);
  shared_ = {kept * shared_.measured + measured, kept * shared_.estimate + estimate,
             kept * shared_.lowerBound + lowerBound,
             kept * shared_.upperBound + measured - std::max(measured - kSliceLength, 0.0) * load};

  stretch_ = isHostBound ? 1 : std::max((shared_.measured + 1) / (shared_.estimate + 1), 1.0);
  stretch_ = std::min<double>(stretch_, 2 * (others_.processes + 1));

  // A GPU-bound process in doubt is soon timed alone. A host-bound one never is, so the doubt goes
  // against it.
  const double least = !isTooLow() ? 0 : isHostBound ? likely : lowerBound;
  // A function's launches may differ in length, so what does not fit here is charged to the next.
  constexpr Nanos kMostCarried = 10ms;
  carried_ += Nanos(static_cast<int64_t>(std::max(estimate, least)));
  const Nanos own = std::min(carried_, timing.measured);
  carried_ = std::min(carried_ - own, kMostCarried);
  return own;
}

}  // namespace tranche
