#include "http/certificates.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

namespace tranche::http {

namespace ssl = boost::asio::ssl;

Certificates::Certificates(TlsFiles files) : files_(std::move(files)), stamp_(stamp()) {
  load();
}

std::shared_ptr<ssl::context> Certificates::current() {
  if (std::string now = stamp(); now != stamp_) {
    stamp_ = std::move(now);
    try {
      load();
      spdlog::info("loaded a new certificate from {}", files_.certificate);
    } catch (const std::runtime_error& error) {
      spdlog::warn("keeping the old certificate: {}", error.what());
    }
  }
  return context_;
}

std::string Certificates::stamp() const {
  std::string stamp;
  for (const std::string& path : {files_.certificate, files_.key, files_.clientAuthority}) {
    struct stat facts {};
    stat(path.c_str(), &facts);
    stamp += fmt::format("{} {} {}.{};", facts.st_ino, facts.st_size, facts.st_ctim.tv_sec,
                         facts.st_ctim.tv_nsec);
  }
  return stamp;
}

void Certificates::load() {
  auto context = std::make_shared<ssl::context>(ssl::context::tls_server);
  SSL_CTX* native = context->native_handle();
  const auto check = [](int result, const std::string& path) {
    if (result != 1) {
      const unsigned long code = ERR_get_error();
      const char* reason = ERR_SYSTEM_ERROR(code) ? std::strerror(ERR_GET_REASON(code))
                                                  : ERR_reason_error_string(code);
      ERR_clear_error();
      throw std::runtime_error(
          fmt::format("cannot use {}: {}", path, reason != nullptr ? reason : "not PEM"));
    }
  };
  SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  // A resumed session would outlive the authority that let its client in.
  SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(native, 0);
  SSL_CTX_set_options(native, SSL_OP_NO_TICKET);
  check(SSL_CTX_use_certificate_chain_file(native, files_.certificate.c_str()), files_.certificate);
  check(SSL_CTX_use_PrivateKey_file(native, files_.key.c_str(), SSL_FILETYPE_PEM), files_.key);
  check(SSL_CTX_check_private_key(native), files_.key);
  if (!files_.clientAuthority.empty()) {
    check(SSL_CTX_load_verify_file(native, files_.clientAuthority.c_str()), files_.clientAuthority);
    context->set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
  }
  context_ = std::move(context);
}

}  // namespace tranche::http
