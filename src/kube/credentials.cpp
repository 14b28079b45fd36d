#include "kube/credentials.h"

#include <yaml-cpp/binary.h>

#include <cstdlib>
#include <filesystem>

#include "kube/yaml.h"
#include "util/lists.h"

namespace tranche::kube {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Several kubeconfigs, in which the first to define a thing wins.
class Kubeconfig {
 public:
  struct Entry {
    Json json;
    /// What its relative paths start from.
    fs::path folder;

    Secret secret(const std::string& fileKey) const {
      const std::string& file = textAt(json, fileKey);
      const std::vector<unsigned char> data = YAML::DecodeBase64(textAt(json, fileKey + "-data"));
      return {{data.begin(), data.end()}, file.empty() ? "" : (folder / file).string()};
    }
  };

  Result<> add(const std::string& path) {
    Result<Json> file = readYaml(path);
    if (!file) {
      return file.error();
    }
    files_.push_back({std::move(*file), fs::absolute(path).parent_path()});
    return Done{};
  }

  std::string currentContext() const {
    for (const Entry& file : files_) {
      if (const std::string& name = textAt(file.json, "current-context"); !name.empty()) {
        return name;
      }
    }
    return "";
  }

  Result<Entry> find(const std::string& kind, const std::string& name) const {
    for (const Entry& file : files_) {
      for (const Json& item : itemsAt(file.json, kind + "s")) {
        if (textAt(item, "name") == name) {
          return Entry{at(item, kind), file.folder};
        }
      }
    }
    return Error("no ", kind, " ", Quoted{name});
  }

 private:
  std::vector<Entry> files_;
};

Result<Credentials> credentialsIn(const Kubeconfig& config) {
  if (config.currentContext().empty()) {
    return Error("no current-context");
  }
  const auto context = config.find("context", config.currentContext());
  if (!context) {
    return context.error();
  }
  const std::string& userName = textAt(context->json, "user");
  const auto cluster = config.find("cluster", textAt(context->json, "cluster"));
  const auto user = userName.empty() ? Kubeconfig::Entry{} : config.find("user", userName);
  if (!cluster || !user) {
    return cluster ? user.error() : cluster.error();
  }
  for (const char* way : {"exec", "auth-provider", "username", "as"}) {
    if (!at(user->json, way).is_null()) {
      return Error("user ", Quoted{userName}, " has ", way,
                   ", which is not supported; use a token or a client certificate");
    }
  }
  Credentials credentials{textAt(cluster->json, "server"),
                          cluster->secret("certificate-authority"),
                          textAt(cluster->json, "insecure-skip-tls-verify") == "true",
                          textAt(cluster->json, "proxy-url"),
                          {textAt(user->json, "token"), user->secret("tokenFile").file},
                          user->secret("client-certificate"),
                          user->secret("client-key")};
  std::string& server = credentials.server;
  server.erase(server.find_last_not_of('/') + 1);
  if (!server.starts_with("https://") && !server.starts_with("http://")) {
    return Error("the server ", Quoted{server}, " is not an https:// URL");
  }
  return credentials;
}

Credentials inCluster(const std::string& host) {
  const std::string folder = "/var/run/secrets/kubernetes.io/serviceaccount/";
  const std::string port = variable("KUBERNETES_SERVICE_PORT");
  Credentials credentials;
  credentials.server = "https://" + (contains(host, ':') ? "[" + host + "]" : host) + ":" +
                       (port.empty() ? "443" : port);
  credentials.authority.file = folder + "ca.crt";
  credentials.token.file = folder + "token";
  return credentials;
}

Result<Credentials> readKubeconfigs(const std::vector<std::string>& paths) {
  Kubeconfig config;
  for (const std::string& path : paths) {
    if (const Result<> added = config.add(path); !added) {
      return added.error();
    }
  }
  Result<Credentials> credentials = credentialsIn(config);
  return credentials ? std::move(credentials) : credentials.error().within(paths.front());
}

}  // namespace

Result<Credentials> readKubeconfig(const std::string& path) {
  return readKubeconfigs({path});
}

Result<Credentials> findCredentials(const std::string& kubeconfig) {
  if (!kubeconfig.empty()) {
    return readKubeconfig(kubeconfig);
  }
  if (const auto paths = splitList(variable("KUBECONFIG"), ':'); !paths.empty()) {
    return readKubeconfigs(paths);
  }
  if (const std::string host = variable("KUBERNETES_SERVICE_HOST"); !host.empty()) {
    return inCluster(host);
  }
  const std::string usual = variable("HOME") + "/.kube/config";
  if (std::error_code missing; !fs::exists(usual, missing)) {
    return Error("this is not a pod, and there is no kubeconfig; give --kubeconfig");
  }
  return readKubeconfig(usual);
}

}  // namespace tranche::kube
