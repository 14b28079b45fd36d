#include "kube/device_config.h"

#include <charconv>

#include "state/card_id.h"

namespace tranche::kube {
namespace {

/// Leaves a setting as it is if the file lacks it, and remembers the first mistake.
class SectionReader {
 public:
  explicit SectionReader(const Json& section) : section_(section) {}

  /// In either case, since HAMi spells the same key both ways.
  const Json& find(std::string_view key) const {
    const Json::object_t& members = membersOf(section_);
    const auto found = std::ranges::find_if(
        members, [&](const auto& each) { return equalsIgnoringCase(each.first, key); });
    return at(section_, found == members.end() ? key : found->first);
  }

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

  /// Zero is as if left out.
  void read(std::string_view key, double& setting, double most) {
    if (const std::string* text = scalar(key)) {
      double number = -1;
      const char* end = text->data() + text->size();
      if (std::from_chars(text->data(), end, number).ptr != end ||
          !(number >= 0 && number <= most)) {
        complain(key, Error(Quoted{*text}, " is not a number from 0 to ", static_cast<int>(most)));
      }
      setting = number > 0 ? number : setting;
    }
  }

  void complain(std::string_view key, const Error& error) {
    mistake_ = mistake_.value_or(error.within(key));
  }
  const std::optional<Error>& mistake() const { return mistake_; }

 private:
  const std::string* scalar(std::string_view key) {
    const Json& value = find(key);
    if (value.is_structured()) {
      complain(key, Error("it must be a single value"));
    }
    return textOf(value).empty() ? nullptr : &textOf(value);
  }

  const Json& section_;
  std::optional<Error> mistake_;
};

constexpr int kMostMiB = 999'999;

/// A mistake here would offer a card that was meant to be kept back.
bool readHiddenCards(const Json& filter, NodeConfig& config) {
  for (const auto& [key, list] : membersOf(filter)) {
    if ((key != "uuid" && key != "index") || (!list.is_array() && !list.is_null())) {
      return false;
    }
    for (const Json& item : itemsOf(list)) {
      if (key == "index" ? !parseNumber(textOf(item)) : textOf(item).empty()) {
        return false;
      }
      (key == "uuid" ? config.hiddenUuids : config.hiddenIndexes).push_back(textOf(item));
    }
  }
  return filter.is_object() || filter.is_null();
}

void readNodeKeys(SectionReader& section, NodeConfig& config) {
  int splitCount = 0;
  section.read("deviceSplitCount", splitCount, 1000);
  config.sharing.splitCount = splitCount > 0 ? splitCount : config.sharing.splitCount;
  section.read("deviceMemoryScaling", config.sharing.memoryScaling, 100);
  section.read("deviceCoreScaling", config.sharing.coreScaling, 100);
  section.read("preConfiguredDeviceMemory", config.assumedMemory, kMostMiB);
  section.read("libCudaLogLevel", config.logLevel);
  std::string policy;
  bool disablesCoreLimit = false;
  section.read("gpuCorePolicy", policy);
  section.read("disableCoreLimit", disablesCoreLimit);
  if (disablesCoreLimit || equalsIgnoringCase(policy, "disable")) {
    config.corePolicy = CorePolicy::Disable;
  } else if (equalsIgnoringCase(policy, "force")) {
    config.corePolicy = CorePolicy::Force;
  } else if (!policy.empty() && !equalsIgnoringCase(policy, "default")) {
    section.complain("gpuCorePolicy", Error(Quoted{policy}, " is not default, force or disable"));
  }
  for (const char* key : {"enableNumaTopology", "enableGetPreferredAllocation"}) {
    bool isOn = false;
    section.read(key, isOn);
    if (isOn) {
      config.ignoredKeys.emplace_back(key);
    }
  }
}

}  // namespace

Result<NodeConfig> nodeConfigOf(const Json& file, const std::string& source,
                                const std::string& node, NodeConfig config) {
  if (!at(file, "nodeconfig").is_array()) {
    return Error(source, " has no list nodeconfig");
  }
  for (const Json& entry : itemsAt(file, "nodeconfig")) {
    if (textAt(entry, "name") != node) {
      continue;
    }
    SectionReader section(entry);
    readNodeKeys(section, config);
    if (!readHiddenCards(section.find("filterdevices"), config)) {
      section.complain("filterdevices",
                       Error(R"(write it as {"uuid": ["GPU-..."], "index": [0]})"));
    }
    if (const std::string& mode = textOf(section.find("operatingmode"));
        !mode.empty() && mode != placement::kSharedMode) {
      section.complain("operatingmode",
                       Error(Quoted{mode}, " is not supported; only hami-core is"));
    }
    if (section.mistake()) {
      return section.mistake()->within(source, ", node ", node);
    }
  }
  return config;
}

Result<DeviceConfig> deviceConfigOf(const Json& file, const std::string& source) {
  if (!at(file, "nvidia").is_object()) {
    return Error(source, " has no section nvidia");
  }
  DeviceConfig config;
  SectionReader section(at(file, "nvidia"));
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
  readNodeKeys(section, config.node);
  if (section.mistake()) {
    return section.mistake()->within(source);
  }
  config.memoryFactor = std::max(config.memoryFactor, 1);
  return config;
}

}  // namespace tranche::kube
