#pragma once

#include <deque>
#include <map>

#include "placement/request.h"

namespace tranche::placement {

/// A container's demands, with its part of the pod's CPU and host memory.
struct Shape {
  Ask ask;
  Host host;
  TypeFilter types;

  auto operator<=>(const Shape&) const = default;
};

/// The shapes of the containers that came last, and how often each came.
class Mix {
 public:
  void learn(const Request& request);

  const std::map<Shape, int>& shapes() const { return shapes_; }
  uint64_t learnedInAll() const { return learned_; }

 private:
  std::map<Shape, int> shapes_;
  std::deque<std::map<Shape, int>::iterator> recent_;
  uint64_t learned_ = 0;
};

}  // namespace tranche::placement
