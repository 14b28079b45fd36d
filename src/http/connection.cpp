#include "http/connection.h"

#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>

namespace tranche::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
using namespace std::chrono_literals;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

namespace {

/// Longer than Go's clients keep an idle connection, so that they are the ones to close it.
constexpr auto kIdleTimeout = 120s;
constexpr auto kWriteTimeout = 60s;
constexpr auto kLinger = 2s;
constexpr size_t kReadSize = 16384;
/// Small bodies are bounded by the number of connections, and large ones by their sum.
constexpr size_t kSmallBody = size_t{128} << 10;
constexpr size_t kMostBytesInHand = size_t{64} << 20;

}  // namespace

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(asio::ip::tcp::socket socket, std::shared_ptr<asio::ssl::context> tls, Site& site)
      : site_(site), socket_(std::move(socket)), context_(std::move(tls)) {
    site_.connections.insert(this);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    site_.connections.erase(this);
    site_.bytesInHand -= bytesInHand_;
  }

  void start() {
    error_code ignored;
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    if (!context_) {
      awaitRequest();
      return;
    }
    allow(site_.options.requestTimeout);
    tls_.emplace(socket_, *context_);
    tls_->async_handshake(asio::ssl::stream_base::server,
                          std::function([self = shared_from_this()](error_code error) {
                            if (!error) {
                              self->awaitRequest();
                            }
                          }));
  }

  /// The end of time while it is the client that waits.
  Clock::time_point waitingSince() const { return waitingSince_; }

  void close() {
    error_code ignored;
    socket_.close(ignored);
    waitingSince_ = Clock::time_point::max();
  }

 private:
  using Then = void (Connection::*)(error_code, size_t);

  /// One type for every completion keeps the templates below from multiplying.
  std::function<void(error_code, size_t)> then(Then next) {
    return [self = shared_from_this(), next](error_code error, size_t bytes) {
      (*self.*next)(error, bytes);
    };
  }

  void allow(Clock::duration time) {
    waitingSince_ = Clock::now();
    isLate_ = false;
    timer_.expires_after(time);
    timer_.async_wait([weak = weak_from_this()](error_code cancelled) {
      const auto self = weak.lock();
      if (self && !cancelled && self->timer_.expiry() <= Clock::now()) {
        error_code ignored;
        self->isLate_ = true;
        self->socket_.cancel(ignored);
      }
    });
  }

  void read(Then next) {
    if (isLate_) {
      asio::post(socket_.get_executor(), [done = then(next)] { done(asio::error::timed_out, 0); });
    } else if (tls_) {
      tls_->async_read_some(input_.prepare(kReadSize), then(next));
    } else {
      socket_.async_read_some(input_.prepare(kReadSize), then(next));
    }
  }

  void write(Then next) {
    const std::array buffers{asio::buffer(head_), asio::buffer(body_)};
    if (tls_) {
      asio::async_write(*tls_, buffers, then(next));
    } else {
      asio::async_write(socket_, buffers, then(next));
    }
  }

  void awaitRequest() {
    parser_.emplace();
    parser_->body_limit(site_.options.largestBody);
    allow(kIdleTimeout);
    hasBegun_ = false;
    desk_ = nullptr;
    if (input_.size() > 0) {
      onRead({}, 0);
    } else {
      read(&Connection::onRead);
    }
  }

  void onRead(error_code error, size_t bytes) {
    if (error) {
      if (isLate_ && hasBegun_) {
        refuse(408, "the request came too slowly");
      }
      return;
    }
    if (!std::exchange(hasBegun_, true)) {
      allow(site_.options.requestTimeout);
    }
    input_.commit(bytes);
    while (!error && input_.size() > 0 && !parser_->is_done()) {
      input_.consume(parser_->put(input_.data(), error));
      if (!error && desk_ == nullptr && parser_->is_header_done() && !admit()) {
        return;
      }
    }
    if (error == beast::http::error::body_limit) {
      refuse(413, fmt::format("the body is larger than {} bytes", site_.options.largestBody));
    } else if (error && error != beast::http::error::need_more) {
      refuse(400, "not HTTP: " + error.message());
    } else if (input_.size() > kSmallBody) {
      refuse(400, "not HTTP: a line has no end");
    } else if (parser_->is_done()) {
      handle();
    } else if (parser_->is_header_done() && parser_->get().erase(beast::http::field::expect) > 0) {
      head_ = "HTTP/1.1 100 Continue\r\n\r\n";
      write(&Connection::onContinued);
    } else {
      read(&Connection::onRead);
    }
  }

  void onContinued(error_code error, size_t /*bytes*/) { onRead(error, 0); }

  /// Decides from the header whether the body is worth reading.
  bool admit() {
    const std::string target(parser_->get().target());
    const auto desk = std::ranges::find(site_.desks, target.substr(0, target.find('?')),
                                        [](const Site::Desk& each) { return each.route.path; });
    const size_t length =
        parser_->chunked() ? site_.options.largestBody : parser_->content_length().value_or(0);
    if (desk == site_.desks.end()) {
      refuse(404, "no such path");
    } else if (parser_->get().method_string() != desk->route.method) {
      refuse(405, "use " + desk->route.method);
    } else if (length > site_.options.largestBody) {
      refuse(413, fmt::format("the body is larger than {} bytes", site_.options.largestBody));
    } else if (length > kSmallBody && site_.bytesInHand >= kMostBytesInHand) {
      refuse(503, "too many large requests at once");
    } else {
      desk_ = &*desk;
      bytesInHand_ = length > kSmallBody ? length : 0;
      site_.bytesInHand += bytesInHand_;
    }
    return desk_ != nullptr;
  }

  void handle() {
    waitingSince_ = Clock::time_point::max();
    timer_.expires_at(waitingSince_);
    asio::post(desk_->threads, [self = shared_from_this()]() mutable {
      Response response;
      try {
        response = self->desk_->route.handle(self->parser_->get().body());
      } catch (const std::exception& error) {
        spdlog::error("{}: {}", self->desk_->route.path, error.what());
        response = {500, "internal error\n"};
      }
      const auto home = self->socket_.get_executor();
      asio::post(home, [self = std::move(self), response = std::move(response)]() mutable {
        self->respond(std::move(response), self->parser_->get().keep_alive());
      });
    });
  }

  void refuse(unsigned status, const std::string& cause) { respond({status, cause + "\n"}, false); }

  void respond(Response response, bool keepAlive) {
    site_.bytesInHand -= std::exchange(bytesInHand_, 0);
    parser_.reset();
    head_ = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n\r\n",
        response.status,
        std::string(beast::http::obsolete_reason(beast::http::int_to_status(response.status))),
        response.contentType, response.body.size(), keepAlive ? "keep-alive" : "close");
    body_ = std::move(response.body);
    allow(kWriteTimeout);
    write(keepAlive ? &Connection::onAnswered : &Connection::onLastAnswered);
  }

  void onAnswered(error_code error, size_t /*bytes*/) {
    std::string().swap(body_);
    if (!error) {
      awaitRequest();
    }
  }

  /// Closing with input unread would reset the connection, and the client would lose the answer.
  void onLastAnswered(error_code error, size_t /*bytes*/) {
    socket_.shutdown(asio::socket_base::shutdown_send, error);
    allow(kLinger);
    read(&Connection::onDrained);
  }

  void onDrained(error_code error, size_t /*bytes*/) {
    if (!error) {
      read(&Connection::onDrained);
    }
  }

  Site& site_;
  asio::ip::tcp::socket socket_;
  std::shared_ptr<asio::ssl::context> context_;
  std::optional<asio::ssl::stream<asio::ip::tcp::socket&>> tls_;
  asio::steady_timer timer_{socket_.get_executor()};
  Clock::time_point waitingSince_;
  bool isLate_ = false;

  beast::flat_buffer input_;
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  bool hasBegun_ = false;
  Site::Desk* desk_ = nullptr;
  size_t bytesInHand_ = 0;
  std::string head_;
  std::string body_;
};

void serve(asio::ip::tcp::socket socket, std::shared_ptr<asio::ssl::context> tls, Site& site) {
  if (site.connections.size() >= site.options.mostConnections) {
    Connection* slowest = std::ranges::min(site.connections, {}, &Connection::waitingSince);
    if (slowest->waitingSince() == Clock::time_point::max()) {
      return;
    }
    slowest->close();
  }
  std::make_shared<Connection>(std::move(socket), std::move(tls), site)->start();
}

}  // namespace tranche::http
