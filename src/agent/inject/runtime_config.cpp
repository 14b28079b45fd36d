#include "agent/inject/runtime_config.h"

#include <runtime.grpc.pb.h>

#include "agent/grpc/channel.h"

namespace tranche::agent {

Result<std::string> runtimeConfig(const std::filesystem::path& socket) {
  ShortCall call;
  runtime::v1::StatusRequest request;
  request.set_verbose(true);
  runtime::v1::StatusResponse response;
  if (const grpc::Status status = runtime::v1::RuntimeService::NewStub(channelTo(socket))
                                      ->Status(&call, request, &response);
      !status.ok()) {
    return Error(socket.string(), ": ", status.error_message());
  }
  return (*response.mutable_info())["config"];
}

}  // namespace tranche::agent
