#pragma once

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
  void warnOfNode(const std::string& node, std::string_view reason, std::string_view message);

 private:
  using Clock = std::chrono::steady_clock;
  struct Said {
    size_t message;
    Clock::time_point when;
  };

  bool isNews(const std::string& topic, std::string_view message);
  void post(Outbox::Rank rank, std::string_view kind, const PodRef& subject,
            std::string_view reason, std::string_view message);

  Outbox& outbox_;
  std::string source_;
  std::mutex mutex_;
  std::unordered_map<std::string, Said> said_;
};

}  // namespace tranche::kube
