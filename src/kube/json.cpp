#include "kube/json.h"

namespace tranche::kube {
namespace {

/// The outermost lists and objects that lie too deep.
std::vector<std::string_view> partsTooDeep(std::string_view text) {
  std::vector<std::string_view> parts;
  int64_t depth = 0;
  bool isInString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') {
      isInString = !isInString;
    } else if (isInString) {
      i += letter == '\\' ? 1 : 0;
    } else if ((letter == '[' || letter == '{') && depth++ == kDeepestJson) {
      parts.push_back(text.substr(i));
    } else if ((letter == ']' || letter == '}') && --depth == kDeepestJson) {
      parts.back().remove_suffix(text.size() - i - 1);
    }
  }
  return parts;
}

Result<Json> parseShallow(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    return Error("not JSON, at byte ", error.byte);
  } catch (const Json::out_of_range&) {
    return Error("JSON with a number out of range");
  }
}

template <typename T>
const T& valueOrEmpty(const Json& json) {
  static const T kEmpty;
  const T* value = json.get_ptr<const T*>();
  return value != nullptr ? *value : kEmpty;
}

}  // namespace

Result<Json> parseJson(std::string_view text) {
  return partsTooDeep(text).empty() ? parseShallow(text)
                                    : Error("JSON nested deeper than ", kDeepestJson);
}

Result<Json> parseReply(std::string_view text) {
  std::string kept;
  for (const std::string_view part : partsTooDeep(text)) {
    kept.append(text.begin(), part.begin()).append("null");
    text = {part.end(), text.end()};
  }
  return parseShallow(kept.empty() ? text : std::string_view(kept.append(text)));
}

std::string toText(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& member(const Json& object, std::string_view key) {
  static const Json kNothing;
  const Json::object_t& members = membersOf(object);
  const auto found = members.find(key);
  return found == members.end() ? kNothing : found->second;
}

const std::string& textOf(const Json& json) {
  return valueOrEmpty<std::string>(json);
}

std::optional<int64_t> numberOf(const Json& json) {
  if (!json.is_number_integer() ||
      (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    return std::nullopt;
  }
  return json.get<int64_t>();
}

const Json::array_t& itemsOf(const Json& json) {
  return valueOrEmpty<Json::array_t>(json);
}

const Json::object_t& membersOf(const Json& json) {
  return valueOrEmpty<Json::object_t>(json);
}

}  // namespace tranche::kube
