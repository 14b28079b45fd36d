// Not for the limiter: these allocate.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace tranche {

/// The items of a list, trimmed, without the empty ones.
inline std::vector<std::string> splitList(std::string_view text, char separator = ',') {
  std::vector<std::string> items;
  while (!text.empty()) {
    if (const std::string_view item = trimmed(nextField(text, separator)); !item.empty()) {
      items.emplace_back(item);
    }
  }
  return items;
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

}  // namespace tranche
