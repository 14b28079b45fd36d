#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "kube/backoff.h"
#include "kube/json.h"

namespace tranche::test {

/// An API server that is one function, and remembers its calls.
class FakeApi : public kube::Transport {
 public:
  using Handler = std::function<kube::Reply(const kube::Call&)>;

  explicit FakeApi(Handler handler) : handler_(std::move(handler)) {}

  kube::Reply send(const kube::Call& call) override {
    if (call.maySend && !call.maySend()) {
      return {.body = "not sent", .wasSent = false};
    }
    {
      const std::lock_guard lock(mutex_);
      calls_.push_back(call.method + " " + call.path);
    }
    return handler_(call);
  }

  std::vector<std::string> calls() {
    const std::lock_guard lock(mutex_);
    return calls_;
  }

  static kube::Reply page(const kube::Json::array_t& items, const std::string& version,
                          const std::string& next = "") {
    return {200, kube::toText({{"metadata", {{"resourceVersion", version}, {"continue", next}}},
                               {"items", items}})};
  }

  /// A watch on which nothing ever happens.
  static kube::Reply silence(const kube::Call& call) {
    kube::pause(std::chrono::hours(1), call.stop);
    return {};
  }

 private:
  Handler handler_;
  std::mutex mutex_;
  std::vector<std::string> calls_;
};

}  // namespace tranche::test
