#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace tranche::http {

struct Response {
  unsigned status = 200;
  std::string body;
  std::string contentType = "text/plain; charset=utf-8";
};

struct Route {
  std::string method;
  std::string path;
  /// May block: each route has threads of its own, so it holds up no other.
  std::function<Response(const std::string& body)> handle;
  size_t threads = 1;
};

/// PEM files. They are read again when they change; if the new ones are unusable, the old stay.
struct TlsFiles {
  std::string certificate;
  std::string key;
  /// If set, clients must show a certificate signed by it.
  std::string clientAuthority{};
};

struct Address {
  std::string host;
  uint16_t port = 0;

  /// Reads 127.0.0.1:80, [::1]:80, or :80 for every address.
  static Result<Address> parse(std::string_view text);
  bool isLoopback() const;
};

/// HTTP/1.1, from its construction to its destruction.
class Server {
 public:
  struct Options {
    Address address;
    std::optional<TlsFiles> tls{};
    /// An admission review has two objects, of up to 3 MiB each.
    size_t largestBody = size_t{8} << 20;
    /// From a request's first byte to its last.
    std::chrono::milliseconds requestTimeout = std::chrono::seconds(10);
    /// Past this, the connection that has kept us waiting longest is closed.
    size_t mostConnections = 1024;
  };

  /// Throws std::runtime_error if it cannot listen, or cannot use the certificate.
  Server(const Options& options, const std::vector<Route>& routes);
  ~Server();

  uint16_t port() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace tranche::http
