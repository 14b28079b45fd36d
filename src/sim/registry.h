#pragma once

#include "base/flat_map.h"
#include "base/pages.h"
#include "base/vector.h"

namespace tranche::sim {

/// The live objects of one kind, so that a bad handle is an error and not a crash.
template <typename T>
class Registry {
 public:
  T* make() {
    T* object = store_.make();
    live_[bitsOf(object)] = object;
    return object;
  }

  void destroy(T* object) {
    live_.take(bitsOf(object));
    store_.recycle(object);
  }

  bool has(const void* handle) const { return live_.find(bitsOf(handle)) != nullptr; }

  template <typename Visitor>
  void forEach(Visitor visit) const {
    live_.forEach([&](uint64_t, T* object) { visit(*object); });
  }

  template <typename Predicate>
  T* findIf(Predicate matches) const {
    T* found = nullptr;
    forEach([&](T& object) { found = found == nullptr && matches(object) ? &object : found; });
    return found;
  }

  template <typename Predicate>
  void destroyIf(Predicate shouldDestroy) {
    Vector<T*> doomed;
    forEach([&](T& object) {
      if (shouldDestroy(object)) {
        doomed.push(&object);
      }
    });
    for (T* object : doomed) {
      destroy(object);
    }
  }

 private:
  Recycler<T> store_;
  FlatMap<T*> live_;
};

}  // namespace tranche::sim
