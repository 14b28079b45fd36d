#include "agent/inject/cdi.h"

#include "kube/yaml.h"
#include "util/lists.h"

namespace tranche::agent {
namespace {

using kube::at;
using kube::itemsAt;
using kube::Json;
using kube::textAt;

/// The second and third are written by the GPU Operator's toolkit and by NVIDIA's plugin.
constexpr std::array<std::string_view, 3> kToolkitKinds{
    "nvidia.com/gpu", "k8s.device-plugin.nvidia.com/gpu", "management.nvidia.com/gpu"};

/// YAML is read with every scalar as a string, and the runtime wants numbers as numbers.
void restoreNumbers(Json& json, std::string_view key = "") {
  constexpr std::array<std::string_view, 7> kNumeric{"major", "minor",   "fileMode",      "uid",
                                                     "gid",   "timeout", "additionalGids"};
  if (json.is_structured()) {
    for (const auto& item : json.items()) {
      restoreNumbers(item.value(), json.is_array() ? key : item.key());
    }
  } else if (const auto number = parseNumber(kube::textOf(json));
             number && contains(kNumeric, key)) {
    json = *number;
  }
}

/// By UUID or else by device node, never by index: the spec may be older than the last boot.
const Json* editsFor(const Json& spec, const Gpu& gpu) {
  const std::string path = "/dev/nvidia" + std::to_string(gpu.minor);
  const auto isCardNode = [](const Json& node) {
    std::string_view rest = textAt(node, "path");
    return consume(rest, "/dev/nvidia") && parseNumber(rest);
  };
  const Json* found = nullptr;
  for (const Json& device : itemsAt(spec, "devices")) {
    const Json::array_t& nodes = itemsAt(device, "containerEdits", "deviceNodes");
    const bool isThisCardAlone = std::ranges::count_if(nodes, isCardNode) == 1 &&
                                 textAt(*std::ranges::find_if(nodes, isCardNode), "path") == path;
    if (isThisCardAlone && (found == nullptr || textAt(device, "name") == gpu.card.uuid)) {
      found = &at(device, "containerEdits");
    }
  }
  return found;
}

}  // namespace

Result<Json> readToolkitSpec(std::span<const fs::path> folders) {
  std::map<size_t, Json> byPreference;
  for (const fs::path& folder : folders) {
    for (const fs::path& file : entriesOf(folder)) {
      const bool mayBeIt = (file.extension() == ".yaml" || file.extension() == ".json") &&
                           !file.filename().string().starts_with("tranche-");
      const Result<Json> spec = mayBeIt ? kube::readYaml(file) : Error();
      if (spec && contains(kToolkitKinds, textAt(*spec, "kind"))) {
        byPreference.emplace(
            std::ranges::find(kToolkitKinds, textAt(*spec, "kind")) - kToolkitKinds.begin(), *spec);
      }
    }
  }
  if (byPreference.empty()) {
    return Error("there is no CDI spec for nvidia.com/gpu; make one with nvidia-ctk cdi generate");
  }
  restoreNumbers(byPreference.begin()->second);
  return byPreference.begin()->second;
}

Result<Json> specFor(const Json& toolkitSpec, const std::string& name, std::span<const Gpu> gpus) {
  std::vector<const Json*> parts{&at(toolkitSpec, "containerEdits")};
  for (const Gpu& gpu : gpus) {
    if (parts.emplace_back(editsFor(toolkitSpec, gpu)) == nullptr) {
      return Error("the CDI spec for nvidia.com/gpu has no device for /dev/nvidia", gpu.minor,
                   "; make it again with nvidia-ctk cdi generate");
    }
  }
  Json edits = Json::object();
  for (const Json* part : parts) {
    for (const auto& [section, items] : kube::membersOf(*part)) {
      for (const Json& item : kube::itemsOf(items)) {
        if (!contains(kube::itemsAt(edits, section), item)) {
          edits[section].push_back(item);
        }
      }
    }
  }
  return Json{{"cdiVersion", at(toolkitSpec, "cdiVersion")},
              {"kind", kCdiKind},
              {"devices", Json::array({{{"name", name}, {"containerEdits", edits}}})}};
}

std::string whyCdiIsIgnored(std::string_view runtimeConfig, const fs::path& folder) {
  const Result<Json> config = kube::parseJson(runtimeConfig);
  if (!config || at(*config, "enableCDI") != true) {
    return "the container runtime does not say that it has CDI on";
  }
  // /var/run is a link to /run.
  const auto plain = [](const std::string& path) {
    return (fs::path(path.starts_with("/var/run/") ? path.substr(4) : path) / "")
        .lexically_normal();
  };
  const bool isRead = std::ranges::any_of(itemsAt(*config, "cdiSpecDirs"), [&](const Json& each) {
    return plain(kube::textOf(each)) == plain(folder);
  });
  return isRead ? "" : "the container runtime does not read CDI specs in " + folder.string();
}

}  // namespace tranche::agent
