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
  if (isNews(fmt::format("{} {} {}", pod.uid, reason, topic), message)) {
    post(Outbox::Rank::Warning, "Pod", pod, reason, message);
  }
}

void Events::note(const PodRef& pod, std::string_view reason, std::string_view message) {
  post(Outbox::Rank::Notice, "Pod", pod, reason, message);
}

void Events::warnOfNode(const std::string& node, std::string_view reason,
                        std::string_view message) {
  if (isNews(fmt::format("{} {}", node, reason), message)) {
    // kubectl describe looks for a node's events with its name as the UID.
    post(Outbox::Rank::Warning, "Node", {node, "", node}, reason, message);
  }
}

bool Events::isNews(const std::string& topic, std::string_view message) {
  const Said now{std::hash<std::string_view>()(message), Clock::now()};
  const std::lock_guard lock(mutex_);
  if (said_.size() == kMostTopics) {
    said_.clear();
  }
  const auto [last, isFirst] = said_.try_emplace(topic, now);
  const auto gap = now.when - last->second.when;
  if (!isFirst && (gap < kGapIfChanged || (last->second.message == now.message && gap < kGapIfSame))) {
    return false;
  }
  last->second = now;
  return true;
}

void Events::post(Outbox::Rank rank, std::string_view kind, const PodRef& subject,
                  std::string_view reason, std::string_view message) {
  const auto now = std::chrono::system_clock::now();
  const std::string time = fmt::format("{:%FT%TZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(now)));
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
      {"type", rank == Outbox::Rank::Warning ? "Warning" : "Normal"},
      {"reason", reason},
      {"message", message.substr(0, kLongestMessage)},
      {"source", {{"component", source_}}},
      {"firstTimestamp", time},
      {"lastTimestamp", time},
      {"count", 1}};
  outbox_.post(rank, {.method = "POST",
                      .path = fmt::format("/api/v1/namespaces/{}/events",
                                          subject.space.empty() ? "default" : subject.space),
                      .body = toText(event)});
}

}  // namespace tranche::kube
