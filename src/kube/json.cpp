#include "kube/json.h"

namespace tranche::kube {
namespace {

bool isTooDeep(std::string_view text) {
  int depth = 0;
  bool isInString = false;
  for (size_t i = 0; i < text.size() && depth <= kDeepestJson; ++i) {
    const char letter = text[i];
    if (letter == '"') {
      isInString = !isInString;
    } else if (isInString) {
      i += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return depth > kDeepestJson;
}

template <typename T>
const T& valueOrEmpty(const Json& json) {
  static const T kEmpty;
  const T* value = json.get_ptr<const T*>();
  return value != nullptr ? *value : kEmpty;
}

}  // namespace

Result<Json> parseJson(std::string_view text) {
  if (isTooDeep(text)) {
    return Error("JSON nested deeper than ", kDeepestJson);
  }
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    return Error("not JSON, at byte ", error.byte);
  } catch (const Json::out_of_range&) {
    return Error("JSON with a number out of range");
  }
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
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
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
