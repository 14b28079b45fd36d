#include "scheduler/arguments.h"

#include "kube/formats.h"

namespace tranche::scheduler {
namespace {

using kube::at;
using kube::isName;
using kube::Json;
using kube::textAt;

/// With thousands of nodes, most of a call would go to parsing their names. kube-scheduler writes
/// them last and with no spaces, so they can be cut off as they stand. Returns the rest, with an
/// empty list; or nothing if the body has any other form.
std::optional<std::string> cutOffNodeNames(std::string_view body,
                                           std::vector<std::string_view>& names) {
  constexpr std::string_view kStart = R"(,"NodeNames":[)";
  const size_t start = body.rfind('[') + 1;
  std::string_view list = trimmed(body.substr(start));
  if (!body.substr(0, start).ends_with(kStart)) {
    return std::nullopt;
  }
  while (consume(list, names.empty() ? "\"" : ",\"")) {
    if (!isName(names.emplace_back(nextField(list, '"')))) {
      return std::nullopt;
    }
  }
  return list == "]}" ? std::optional(std::string(body.substr(0, start)) + "]}") : std::nullopt;
}

}  // namespace

Result<Arguments> parseArguments(std::string_view body, std::string_view nodesKey) {
  Arguments arguments;
  const std::optional<std::string> rest = cutOffNodeNames(body, arguments.nodes);
  Result<Json> json = kube::parseJson(rest ? std::string_view(*rest) : body);
  if (!json) {
    return json.error();
  }
  arguments.json = std::move(*json);
  const Json& metadata = at(arguments.json, "Pod", "metadata");
  if (textAt(metadata, "uid").empty() || !isName(textAt(metadata, "name")) ||
      !isName(textAt(metadata, "namespace"))) {
    return Error("no Pod with a UID, a name and a namespace");
  }
  if (!at(arguments.json, nodesKey).is_structured()) {
    return Error("no ", nodesKey, "; the extender must be configured with nodeCacheCapable: true");
  }
  if (!rest) {
    arguments.nodes.clear();
    for (const Json& name : kube::itemsAt(arguments.json, "NodeNames")) {
      if (!isName(arguments.nodes.emplace_back(kube::textOf(name)))) {
        return Error(Quoted{kube::toText(name)}, " is not a node's name");
      }
    }
  }
  return arguments;
}

}  // namespace tranche::scheduler
