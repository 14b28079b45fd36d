#pragma once

#include <boost/asio/ssl/context.hpp>
#include <memory>
#include <string>

#include "http/server.h"

namespace tranche::http {

/// A TLS context that follows its files.
class Certificates {
 public:
  /// Throws std::runtime_error if they cannot be used.
  explicit Certificates(TlsFiles files);

  std::shared_ptr<boost::asio::ssl::context> current();

 private:
  std::string stamp() const;
  void load();

  TlsFiles files_;
  std::string stamp_;
  std::shared_ptr<boost::asio::ssl::context> context_;
};

}  // namespace tranche::http
