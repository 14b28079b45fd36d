#include "kube/events.h"

#include <fmt/chrono.h>

#include "kube/json.h"

namespace tranche::kube {
namespace {

/// A waiting pod is tried often, and the numbers move a little each time.
constexpr auto kGapIfChanged = 10s;
/// The API server keeps an event for an hour.
constexpr auto kGapIfSame = 30min;
constexpr size_t kMostTopics = 50'000;
constexpr size_t kLongestMessage = 8192;

}  // namespace

void Events::warn(const PodRef& pod, std::string_view reason, std::string_view message,
                  std::string_view topic) {
  postIfNews(fmt::format("{} {} {}", pod.uid, reason, topic), message,
             callFor("Warning", "Pod", pod, reason, message));
}

void Events::note(const PodRef& pod, std::string_view reason, std::string_view message) {
  outbox_.post(Outbox::Rank::Notice, callFor("Normal", "Pod", pod, reason, message));
}

void Events::noteOnce(const PodRef& pod, std::string_view reason, std::string_view message) {
  postIfNews(fmt::format("{} {}", pod.uid, reason), message,
             callFor("Normal", "Pod", pod, reason, message));
}

void Events::warnOfNode(const std::string& node, std::string_view reason, std::string_view message,
                        std::string_view topic) {
  // kubectl describe looks for a node's events with its name as the UID.
  postIfNews(fmt::format("{} {} {}", node, reason, topic), message,
             callFor("Warning", "Node", {node, "", node}, reason, message));
}

void Events::postIfNews(const std::string& topic, std::string_view message, Call call) {
  const Said now{std::hash<std::string_view>()(message), Clock::now()};
  {
    const std::lock_guard lock(memory_->mutex);
    if (memory_->said.size() == kMostTopics) {
      memory_->said.clear();
    }
    const auto [last, isFirst] = memory_->said.try_emplace(topic, now);
    const auto gap = last->second.message == now.message ? kGapIfSame : kGapIfChanged;
    if (!isFirst && now.when - last->second.when < gap) {
      return;
    }
    last->second = now;
  }
  outbox_.post(Outbox::Rank::Warning, std::move(call),
               [memory = memory_, topic](const Reply& reply) {
                 if (reply.isWorthRetrying()) {
                   const std::lock_guard lock(memory->mutex);
                   memory->said.erase(topic);
                 }
               });
}

Call Events::callFor(std::string_view type, std::string_view kind, const PodRef& subject,
                     std::string_view reason, std::string_view message) const {
  const auto now = std::chrono::system_clock::now();
  const std::string time =
      fmt::format("{:%FT%TZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(now)));
  // A name may have 253 characters, and no part of it may end in a dash or a dot.
  const std::string stem = subject.name.substr(0, subject.name.find_last_not_of("-.", 200) + 1);
  const Json event{
      {"metadata", {{"name", fmt::format("{}.{:x}", stem, now.time_since_epoch().count())}}},
      {"involvedObject",
       {{"apiVersion", "v1"},
        {"kind", kind},
        {"namespace", subject.space},
        {"name", subject.name},
        {"uid", subject.uid}}},
      {"type", type},
      {"reason", reason},
      {"message", message.substr(0, kLongestMessage)},
      {"source", {{"component", source_}}},
      {"firstTimestamp", time},
      {"lastTimestamp", time},
      {"count", 1}};
  return {.method = "POST",
          .path = fmt::format("/api/v1/namespaces/{}/events",
                              subject.space.empty() ? "default" : subject.space),
          .body = toText(event)};
}

}  // namespace tranche::kube
