#include "kube/device_config.h"

#include "kube/yaml.h"
#include "placement/node.h"
#include "state/card_id.h"

namespace tranche::kube {
namespace {

/// Leaves a setting as it is if the file lacks it, and remembers the first mistake.
class SectionReader {
 public:
  explicit SectionReader(const Json& section) : section_(section) {}

  void read(std::string_view key, std::string& setting) {
    if (const std::string* text = scalar(key)) {
      setting = *text;
    }
  }

  void read(std::string_view key, int& setting, int most) {
    if (const std::string* text = scalar(key)) {
      const std::optional<uint64_t> number = parseNumber(*text);
      if (number && *number <= static_cast<uint64_t>(most)) {
        setting = static_cast<int>(*number);
      } else {
        complain(key, Error(Quoted{*text}, " is not a whole number from 0 to ", most));
      }
    }
  }

  void read(std::string_view key, bool& setting) {
    if (const std::string* text = scalar(key)) {
      const auto isOneOf = [&](std::initializer_list<std::string_view> words) {
        return std::ranges::any_of(words,
                                   [&](auto word) { return equalsIgnoringCase(*text, word); });
      };
      setting = isOneOf({"true", "yes", "on"});
      if (!setting && !isOneOf({"false", "no", "off"})) {
        complain(key, Error(Quoted{*text}, " is not true or false"));
      }
    }
  }

  const std::optional<Error>& mistake() const { return mistake_; }

 private:
  const std::string* scalar(std::string_view key) {
    const Json& value = at(section_, key);
    if (value.is_structured()) {
      complain(key, Error("it must be a single value"));
    }
    return textOf(value).empty() ? nullptr : &textOf(value);
  }

  void complain(std::string_view key, const Error& error) {
    mistake_ = mistake_.value_or(error.within("nvidia.", key));
  }

  const Json& section_;
  std::optional<Error> mistake_;
};

}  // namespace

Result<DeviceConfig> readDeviceConfig(const std::string& path) {
  constexpr int kMostMiB = 999'999;
  const Result<Json> file = readYaml(path);
  if (!file) {
    return file.error();
  }
  if (!at(*file, "nvidia").is_object()) {
    return Error(path, " has no section nvidia");
  }
  DeviceConfig config;
  SectionReader section(at(*file, "nvidia"));
  section.read("resourceCountName", config.countName);
  section.read("resourceMemoryName", config.memoryName);
  section.read("resourceMemoryPercentageName", config.percentName);
  section.read("resourceCoreName", config.coresName);
  section.read("resourcePriorityName", config.priorityName);
  section.read("defaultMemory", config.defaultMemory, kMostMiB);
  section.read("defaultCores", config.defaultCores, placement::kAllCores);
  section.read("defaultGPUNum", config.defaultCount, kMaxCards);
  section.read("memoryFactor", config.memoryFactor, 1024);
  section.read("overwriteEnv", config.overwriteEnv);
  section.read("runtimeClassName", config.runtimeClassName);
  if (section.mistake()) {
    return section.mistake()->within(path);
  }
  config.memoryFactor = std::max(config.memoryFactor, 1);
  return config;
}

}  // namespace tranche::kube
