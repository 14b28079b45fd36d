#pragma once

#include <string>
#include <utility>
#include <vector>

#include "util/lists.h"

namespace tranche::placement {

using Labels = std::vector<std::pair<std::string, std::string>>;

/// Kubernetes' label selector. With no requirements it matches everything.
struct Selector {
  enum class Test { In, NotIn, Exists, DoesNotExist };
  struct Requirement {
    std::string key;
    Test test;
    std::vector<std::string> values;
  };

  std::vector<Requirement> requirements;

  bool matches(const Labels& labels) const {
    return std::ranges::all_of(requirements, [&](const Requirement& wanted) {
      const auto label = std::ranges::find(labels, wanted.key, &Labels::value_type::first);
      const bool exists = label != labels.end();
      if (wanted.test == Test::Exists || wanted.test == Test::DoesNotExist) {
        return exists == (wanted.test == Test::Exists);
      }
      return (exists && contains(wanted.values, label->second)) == (wanted.test == Test::In);
    });
  }
};

}  // namespace tranche::placement
