#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>

#include <filesystem>

namespace tranche::agent {

/// A channel of its own, so that no earlier failure makes it wait before it connects.
inline std::shared_ptr<grpc::Channel> channelTo(const std::filesystem::path& socket) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Go's servers refuse a path as the authority.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  return grpc::CreateCustomChannel("unix:" + socket.string(), grpc::InsecureChannelCredentials(),
                                   arguments);
}

struct ShortCall : grpc::ClientContext {
  ShortCall() { set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(5)); }
};

}  // namespace tranche::agent
