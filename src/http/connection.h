#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/thread_pool.hpp>
#include <chrono>
#include <list>
#include <memory>
#include <set>

#include "http/server.h"

namespace tranche::http {

class Connection;

/// What a server's connections share. Only the handlers run outside the server's own thread.
struct Site {
  struct Desk {
    explicit Desk(const Route& served) : route(served), threads(served.threads) {}
    Route route;
    boost::asio::thread_pool threads;
  };

  Server::Options options;
  std::set<Connection*> connections{};
  /// Of the large bodies being read or handled.
  size_t bytesInHand = 0;
  std::list<Desk> desks{};
};

/// Serves a client until it leaves. `tls` may be null.
void serve(boost::asio::ip::tcp::socket socket, std::shared_ptr<boost::asio::ssl::context> tls,
           Site& site);

}  // namespace tranche::http
