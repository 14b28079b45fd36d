#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "kube/objects.h"
#include "kube/outbox.h"

namespace tranche::kube {

/// Kubernetes events. One that repeats the last on its topic is left out. Any thread may call.
class Events {
 public:
  Events(Outbox& outbox, std::string source) : outbox_(outbox), source_(std::move(source)) {}

  /// `topic` tells apart warnings that share a reason.
  void warn(const PodRef& pod, std::string_view reason, std::string_view message,
            std::string_view topic = "");
  void note(const PodRef& pod, std::string_view reason, std::string_view message);
  void noteOnce(const PodRef& pod, std::string_view reason, std::string_view message);
  void warnOfNode(const std::string& node, std::string_view reason, std::string_view message,
                  std::string_view topic = "");

 private:
  using Clock = std::chrono::steady_clock;
  struct Said {
    size_t message;
    Clock::time_point when;
  };

  /// Shared with the outbox, which may outlive us.
  struct Memory {
    std::mutex mutex;
    std::unordered_map<std::string, Said> said;
  };

  void postIfNews(const std::string& topic, std::string_view message, Call call);
  Call callFor(std::string_view type, std::string_view kind, const PodRef& subject,
               std::string_view reason, std::string_view message) const;

  Outbox& outbox_;
  std::string source_;
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
};

}  // namespace tranche::kube
