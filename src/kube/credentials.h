#pragma once

#include <string>

#include "base/result.h"

namespace tranche::kube {

/// PEM or a token. A file is read again when it is needed, since it may have been rotated.
struct Secret {
  std::string text;
  std::string file;

  bool isSet() const { return !text.empty() || !file.empty(); }
};

struct Credentials {
  /// A URL with no slash at its end.
  std::string server;
  Secret authority;
  bool skipsVerification = false;
  std::string proxy;
  Secret token;
  Secret certificate;
  Secret key;
};

/// The current context of a kubeconfig.
Result<Credentials> readKubeconfig(const std::string& path);

/// From `kubeconfig` if it is given; or else $KUBECONFIG, the pod's service account, or
/// ~/.kube/config.
Result<Credentials> findCredentials(const std::string& kubeconfig);

}  // namespace tranche::kube
