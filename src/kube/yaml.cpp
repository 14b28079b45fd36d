#include "kube/yaml.h"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <filesystem>

#include "base/file.h"
#include "state/units.h"

namespace tranche::kube {
namespace {

constexpr size_t kLargestFile = 4 * kMiB;
/// Aliases can make a short file stand for any number of values.
constexpr int kMostValues = 200'000;

Json toJson(const YAML::Node& node, int depth, int& valuesLeft) {
  if (--valuesLeft < 0 || depth > kDeepestJson) {
    throw YAML::Exception(node.Mark(), "too large or too deeply nested");
  }
  Json json = node.IsScalar()     ? Json(node.Scalar())
              : node.IsSequence() ? Json::array()
              : node.IsMap()      ? Json::object()
                                  : Json();
  for (const auto& item : node) {
    if (!node.IsMap()) {
      json.push_back(toJson(item, depth + 1, valuesLeft));
    } else if (json.contains(item.first.Scalar())) {
      throw YAML::Exception(item.first.Mark(), "a second " + item.first.Scalar());
    } else {
      json[item.first.Scalar()] = toJson(item.second, depth + 1, valuesLeft);
    }
  }
  // A merge key gives what the map does not have itself.
  if (json.contains("<<")) {
    const Json merged = json["<<"].is_array() ? json["<<"] : Json::array({json["<<"]});
    json.erase("<<");
    for (const Json& source : merged) {
      for (const auto& [key, value] : membersOf(source)) {
        json.emplace(key, value);
      }
    }
  }
  return json;
}

}  // namespace

Result<std::string> readConfigFile(const std::string& path) {
  std::error_code unreadable;
  const uintmax_t size = std::filesystem::file_size(path, unreadable);
  // A token is read for each request, so the buffer follows the file. It may grow meanwhile.
  std::string buffer(std::min<uintmax_t>(unreadable ? 0 : size + 16 * kKiB, kLargestFile), '\0');
  const Result<std::string_view> text = readSmallFile(path.c_str(), buffer);
  if (!text) {
    return text.error().within(path);
  }
  return std::string(*text);
}

Result<Json> readYaml(const std::string& path) {
  const Result<std::string> text = readConfigFile(path);
  if (!text) {
    return text.error();
  }
  try {
    int valuesLeft = kMostValues;
    return toJson(YAML::Load(*text), 0, valuesLeft);
  } catch (const YAML::DeepRecursion& error) {
    return Error(path, ", line ", error.mark.line + 1, ": too deeply nested");
  } catch (const YAML::Exception& error) {
    return Error(path, ", line ", error.mark.line + 1, ": ", Printable{error.msg});
  }
}

}  // namespace tranche::kube
