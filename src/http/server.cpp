#include "http/server.h"

#include <spdlog/spdlog.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "http/certificates.h"
#include "http/connection.h"

namespace tranche::http {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

Result<Address> Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  if (host.ends_with(']') && consume(host, "[")) {
    host.remove_suffix(1);
  }
  const uint64_t port = parseNumber(text.substr(colon + 1)).value_or(UINT64_MAX);
  error_code notAnAddress;
  asio::ip::make_address(std::string(host), notAnAddress);
  if (colon == std::string_view::npos || port > UINT16_MAX || (notAnAddress && !host.empty())) {
    return Error(Quoted{text}, " is not like 127.0.0.1:8080, [::1]:8080 or :8080");
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

bool Address::isLoopback() const {
  return !host.empty() && asio::ip::make_address(host).is_loopback();
}

class Server::Listener {
 public:
  Listener(const Options& options, const std::vector<Route>& routes) : site_{options} {
    if (options.tls) {
      certificates_.emplace(*options.tls);
    }
    listen(options.address);
    for (const Route& route : routes) {
      site_.desks.emplace_back(route);
    }
    accept();
    thread_ = std::jthread([this] { io_.run(); });
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  ~Listener() {
    io_.stop();
    thread_.join();
    // Their queues hold connections, which must go before the sockets' context does.
    site_.desks.clear();
  }

  uint16_t port() const { return port_; }

 private:
  void listen(const Address& address) {
    error_code error;
    tcp::endpoint endpoint(
        address.host.empty() ? asio::ip::address_v6::any() : asio::ip::make_address(address.host),
        address.port);
    if (acceptor_.open(endpoint.protocol(), error) && address.host.empty()) {
      endpoint.address(asio::ip::address_v4::any());
      acceptor_.open(endpoint.protocol(), error);
    }
    error_code ignored;
    acceptor_.set_option(asio::ip::v6_only(false), ignored);
    acceptor_.set_option(tcp::acceptor::reuse_address(true), ignored);
    if (error || acceptor_.bind(endpoint, error) ||
        acceptor_.listen(tcp::acceptor::max_listen_connections, error)) {
      throw std::runtime_error(
          fmt::format("cannot listen on {}:{}: {}", address.host, address.port, error.message()));
    }
    port_ = acceptor_.local_endpoint().port();
  }

  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {
        // Most likely there are no descriptors left, and trying at once would spin.
        spdlog::warn("cannot accept a connection: {}", error.message());
        retry_.expires_after(std::chrono::milliseconds(100));
        retry_.async_wait([this](error_code /*cancelled*/) { accept(); });
        return;
      }
      serve(std::move(socket), certificates_ ? certificates_->current() : nullptr, site_);
      accept();
    });
  }

  Site site_;
  std::optional<Certificates> certificates_;
  asio::io_context io_;
  tcp::acceptor acceptor_{io_};
  asio::steady_timer retry_{io_};
  uint16_t port_ = 0;
  std::jthread thread_;
};

Server::Server(const Options& options, const std::vector<Route>& routes)
    : listener_(std::make_unique<Listener>(options, routes)) {}

Server::~Server() = default;

uint16_t Server::port() const {
  return listener_->port();
}

}  // namespace tranche::http
