#include "kubectl/resize.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/clock.h"
#include "base/random.h"
#include "kube/keys.h"
#include "kubectl/survey.h"
#include "state/units.h"
#include "util/failure.h"

namespace tranche::kubectl {
namespace {

using kube::annotation;
using kube::textAt;
using kube::textOf;

constexpr Nanos kPollGap = 100ms;
constexpr const char* kOvertaken =
    "another resize of the pod came in between; see kubectl tranche explain";

kube::Size sizeOf(const ResizeOptions& options) {
  kube::Size size;
  if (options.memory) {
    const uint64_t bytes = orFail(parseSize(*options.memory, BareNumber::Refused), "--memory: ");
    size.memory = roundUp(bytes, kMiB) / kMiB;
  }
  if (options.compute) {
    size.cores = orFail(parsePercent(*options.compute), "--compute: ");
  }
  if (size == kube::Size{}) {
    fail("give --memory or --compute");
  }
  return size;
}

/// By the booking, so that it needs no device config.
std::string onlyContainerOf(const Json& pod) {
  const std::vector<kube::ContainerSpec> containers = kube::containersOf(pod);
  const placement::Booking booking =
      kube::parseBooking(textOf(annotation(pod, kube::kBooking))).booking;
  Words names;
  for (size_t i = 0; i < std::min(booking.size(), containers.size()); ++i) {
    if (!booking[i].empty() && containers[i].role != placement::Role::Init) {
      names.push_back(textAt(containers[i].json, "name"));
    }
  }
  if (names.size() != 1) {
    fail(fmt::format("name one of the containers with -c: {}", fmt::join(names, ", ")));
  }
  return names.front();
}

class Errand {
 public:
  Errand(const Kubectl& kubectl, Json pod, kube::ResizeRequest request, Nanos timeout)
      : kubectl_(kubectl),
        pod_(std::move(pod)),
        request_(std::move(request)),
        deadline_(monotonicNow() + timeout) {}

  void ask() { orFail(annotate(kube::formatResize(request_), "uid")); }

  void awaitAnswer() {
    for (look(); isAsking(); look()) {
      // On the version that still has the request, so that an answer cannot come in between.
      if (monotonicNow() > deadline_) {
        const Result<std::string> withdrawn = annotate(nullptr, "resourceVersion");
        if (withdrawn) {
          fail("no scheduler answered, and nothing has changed; run kubectl tranche doctor");
        }
        if (withdrawn.error().message().find("Conflict") == std::string_view::npos) {
          fail("no scheduler answered, and the request still stands: ",
               withdrawn.error().message());
        }
      }
    }
    const kube::ResizeAnswer answer =
        kube::parseAnswer(textOf(annotation(pod_, kube::kResizeAnswer)));
    if (answer.id != request_.id) {
      fail(kOvertaken);
    }
    if (!answer.refusal.empty()) {
      fail("refused, and nothing has changed: ", answer.refusal);
    }
  }

  void awaitAgent() {
    for (; sizeIn(kube::kApplied) != sizeIn(kube::kSizes); look()) {
      if (monotonicNow() > deadline_) {
        fail(
            "it is booked, but the node's agent has not put it in force yet; see the pod's events");
      }
    }
    const placement::CardBooking inForce = sizeIn(kube::kApplied).appliedTo({});
    if (request_.size.appliedTo(inForce) != inForce) {
      fail(kOvertaken);
    }
  }

 private:
  bool isAsking() const {
    const Json& standing = annotation(pod_, kube::kResize);
    return standing.is_string() && kube::parseResize(textOf(standing)).id == request_.id;
  }

  kube::Size sizeIn(std::string_view key) const {
    return kube::parseSizes(textOf(annotation(pod_, key)))[request_.container];
  }

  Result<std::string> annotate(const Json& request, const char* precondition) const {
    const Json metadata{{precondition, kube::at(pod_, "metadata", precondition)},
                        {"annotations", {{kube::kResize, request}}}};
    return kubectl_.run({"patch", "pod", nameOf(pod_), "--type=merge",
                         "--patch=" + kube::toText({{"metadata", metadata}})});
  }

  void look() {
    sleepFor(kPollGap);
    Json fresh = kubectl_.pod(nameOf(pod_));
    if (textAt(fresh, "metadata", "uid") != textAt(pod_, "metadata", "uid")) {
      fail("the pod has been replaced");
    }
    pod_ = std::move(fresh);
  }

  const Kubectl& kubectl_;
  Json pod_;
  kube::ResizeRequest request_;
  Nanos deadline_;
};

}  // namespace

std::string resize(const Kubectl& kubectl, const ResizeOptions& options) {
  const kube::Size size = sizeOf(options);
  const Json pod = kubectl.pod(options.pod);
  if (kube::readPod(pod, {}).hasEnded || annotation(pod, kube::kApplied).is_null()) {
    fail("pod ", nameOf(pod), " is not running on a card that tranche granted");
  }
  const std::string container =
      options.container.empty() ? onlyContainerOf(pod) : options.container;
  Errand errand(kubectl, pod, {fmt::format("{:016x}", freshRandom()), container, size},
                options.timeout);
  errand.ask();
  errand.awaitAnswer();
  errand.awaitAgent();
  return fmt::format("container {} of {} now has {}{}{}", container, nameOf(pod),
                     size.memory ? fmt::format("{} MiB", *size.memory) : "",
                     size.memory && size.cores ? " and " : "",
                     size.cores ? fmt::format("{}% of the time", *size.cores) : "");
}

}  // namespace tranche::kubectl
