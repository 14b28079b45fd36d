#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "kube/credentials.h"

namespace tranche::kube {

using namespace std::chrono_literals;
using Millis = std::chrono::milliseconds;

constexpr const char* kMergePatch = "application/merge-patch+json";

struct Call {
  std::string method = "GET";
  /// With its query.
  std::string path;
  std::string body{};
  std::string contentType = "application/json";
  /// For the whole call; for a stream, for each silence.
  Millis timeout = 30s;
  std::stop_token stop{};
  /// Asked when the connection stands, at the last moment before sending.
  std::function<bool()> maySend{};
  /// If set, a successful reply is a stream of lines, which ends when this returns false.
  std::function<bool(std::string_view line)> onLine{};
};

struct Reply {
  /// Zero if no whole reply came. The body then says why.
  int status = 0;
  std::string body{};
  Millis retryAfter{};
  /// False only if the server cannot have seen the call.
  bool wasSent = true;

  bool isOk() const { return status / 100 == 2; }
  /// Whether the call may have had its effect, though it was not confirmed.
  bool isInDoubt() const { return wasSent && (status == 0 || status >= 500); }
  bool isWorthRetrying() const { return status == 0 || status == 429 || status >= 500; }
  /// The server's message, or what stood in the way.
  std::string problem() const;
};

/// The way to the API server. Any thread may call.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual Reply send(const Call& call) = 0;
};

std::unique_ptr<Transport> connect(Credentials credentials, std::string userAgent);

/// For a value in a query.
std::string urlEscaped(std::string_view text);

}  // namespace tranche::kube
