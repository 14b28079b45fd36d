#include "kube/transport.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <mutex>

#include "kube/yaml.h"
#include "state/units.h"

namespace tranche::kube {
namespace {

using Clock = std::chrono::steady_clock;
using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

/// A page of the largest objects that etcd takes is well under this.
constexpr size_t kLargestReply = 1024 * kMiB;
constexpr Millis kConnectTimeout = 5s;

/// One call in progress, as curl's callbacks see it.
struct Exchange {
  const Call& call;
  CURL* handle;
  Reply reply{.wasSent = false};
  Clock::time_point lastHeard = Clock::now();
  /// Why we broke it off, if we did.
  std::string_view interruption{};
  bool isSatisfied = false;

  int status() const {
    long code = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }

  bool receive(std::string_view bytes) {
    lastHeard = Clock::now();
    std::string& body = reply.body;
    size_t searched = body.size();
    body += bytes;
    if (call.onLine && status() == 200) {
      size_t start = 0;
      for (size_t end = 0; !isSatisfied && (end = body.find('\n', searched)) != std::string::npos;
           searched = start = end + 1) {
        isSatisfied = !call.onLine(std::string_view(body).substr(start, end - start));
      }
      body.erase(0, start);
    }
    interruption = body.size() > kLargestReply ? "the reply is too large" : "";
    return !isSatisfied && interruption.empty();
  }

  static size_t onBytes(char* bytes, size_t /*one*/, size_t count, void* self) {
    return static_cast<Exchange*>(self)->receive({bytes, count}) ? count : 0;
  }

  static int onTick(void* self, curl_off_t /*toGet*/, curl_off_t /*got*/, curl_off_t /*toSend*/,
                    curl_off_t /*sent*/) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    if (exchange.call.stop.stop_requested()) {
      exchange.interruption = "stopped";
    } else if (exchange.call.onLine && Clock::now() - exchange.lastHeard > exchange.call.timeout) {
      exchange.interruption = "the stream fell silent";
    }
    return exchange.interruption.empty() ? 0 : 1;
  }

  static int onConnected(void* self, char* /*peer*/, char* /*local*/, int /*peerPort*/,
                         int /*localPort*/) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    // curl would send again after a broken connection, and hide that the first may have arrived.
    if (exchange.reply.wasSent && exchange.call.maySend) {
      exchange.interruption = "the connection broke";
    } else if (exchange.call.maySend && !exchange.call.maySend()) {
      exchange.interruption = "no longer allowed to send";
    } else {
      exchange.reply.wasSent = true;
    }
    return exchange.interruption.empty() ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
  }
};

void setSecret(CURL* handle, const Secret& secret, CURLoption asText, CURLoption asFile) {
  if (!secret.text.empty()) {
    curl_blob blob{const_cast<char*>(secret.text.data()), secret.text.size(), CURL_BLOB_COPY};
    curl_easy_setopt(handle, asText, &blob);
  } else if (!secret.file.empty()) {
    curl_easy_setopt(handle, asFile, secret.file.c_str());
  }
}

class CurlTransport : public Transport {
 public:
  CurlTransport(Credentials credentials, std::string userAgent)
      : credentials_(std::move(credentials)), userAgent_(std::move(userAgent)) {
    static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
    static_cast<void>(kStarted);
  }

  Reply send(const Call& call) override {
    const Secret& secret = credentials_.token;
    const Result<std::string> token =
        secret.file.empty() ? secret.text : readConfigFile(secret.file);
    if (!token) {
      return {.body = std::string(token.error().message()), .wasSent = false};
    }
    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr,
                                                                        curl_slist_free_all);
    for (const std::string& header :
         {"Content-Type: " + call.contentType, std::string("Accept: application/json"),
          std::string("Expect:"),
          token->empty() ? "Authorization:"
                         : fmt::format("Authorization: Bearer {}", trimmed(*token))}) {
      headers.reset(curl_slist_append(headers.release(), header.c_str()));
    }
    Handle handle = borrow();
    curl_easy_setopt(handle.get(), CURLOPT_HTTPHEADER, headers.get());
    Reply reply = perform(handle.get(), call);
    // A new connection takes up a rotated client certificate.
    if (reply.status != 401) {
      const std::lock_guard lock(mutex_);
      idle_.push_back(std::move(handle));
    }
    return reply;
  }

 private:
  /// Each handle keeps its connection.
  Handle borrow() {
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      Handle handle = std::move(idle_.back());
      idle_.pop_back();
      return handle;
    }
    Handle owned(curl_easy_init(), curl_easy_cleanup);
    CURL* handle = owned.get();
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, userAgent_.c_str());
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(kConnectTimeout.count()));
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, &Exchange::onBytes);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, &Exchange::onTick);
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, &Exchange::onConnected);
    if (credentials_.authority.isSet()) {
      curl_easy_setopt(handle, CURLOPT_CAINFO, nullptr);
      curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
    }
    setSecret(handle, credentials_.authority, CURLOPT_CAINFO_BLOB, CURLOPT_CAINFO);
    setSecret(handle, credentials_.certificate, CURLOPT_SSLCERT_BLOB, CURLOPT_SSLCERT);
    setSecret(handle, credentials_.key, CURLOPT_SSLKEY_BLOB, CURLOPT_SSLKEY);
    if (credentials_.skipsVerification) {
      curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L);
      curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    // As for kubectl, a proxy from the environment is not meant for this machine.
    const std::string_view host =
        std::string_view(credentials_.server).substr(credentials_.server.find("//") + 2);
    if (!credentials_.proxy.empty() || host.starts_with("127.") || host.starts_with("localhost:")) {
      curl_easy_setopt(handle, CURLOPT_PROXY, credentials_.proxy.c_str());
    }
    return owned;
  }

  Reply perform(CURL* handle, const Call& call) const {
    Exchange exchange{call, handle};
    std::array<char, CURL_ERROR_SIZE> detail{};
    curl_easy_setopt(handle, CURLOPT_URL, (credentials_.server + call.path).c_str());
    curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    if (!call.body.empty()) {
      curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, static_cast<long>(call.body.size()));
      curl_easy_setopt(handle, CURLOPT_POSTFIELDS, call.body.data());
    }
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call.method.c_str());
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS,
                     call.onLine ? 0L : static_cast<long>(call.timeout.count()));
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());
    for (const CURLoption option : {CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA, CURLOPT_PREREQDATA}) {
      curl_easy_setopt(handle, option, &exchange);
    }
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    const CURLcode code = curl_easy_perform(handle);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, nullptr);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 1L);

    Reply& reply = exchange.reply;
    if (code == CURLE_OK || exchange.isSatisfied) {
      curl_off_t seconds = 0;
      curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
      reply.status = exchange.status();
      reply.retryAfter = std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, 60));
    } else {
      reply.body = !exchange.interruption.empty() ? exchange.interruption
                   : detail[0] != '\0'            ? detail.data()
                                                  : curl_easy_strerror(code);
    }
    return std::move(reply);
  }

  Credentials credentials_;
  std::string userAgent_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace

std::string Reply::problem() const {
  if (status == 0) {
    return body;
  }
  const Result<Json> json = parseJson(body);
  const bool hasMessage = json && !textAt(*json, "message").empty();
  return std::string(
      Error(Printable{trimmed(hasMessage ? textAt(*json, "message") : body)}, " (", status, ")")
          .message());
}

std::unique_ptr<Transport> connect(Credentials credentials, std::string userAgent) {
  return std::make_unique<CurlTransport>(std::move(credentials), std::move(userAgent));
}

std::string urlEscaped(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return text.empty() || !escaped ? "" : escaped.get();
}

}  // namespace tranche::kube
