#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/hash.h"
#include "base/pages.h"

namespace tranche {

/// A hash table from handles and addresses to plain values, on pages of its own. Any change may
/// move the values.
template <typename Value>
class FlatMap {
  static_assert(std::is_trivially_copyable_v<Value>);

 public:
  FlatMap() = default;
  FlatMap(const FlatMap&) = delete;
  FlatMap& operator=(const FlatMap&) = delete;
  ~FlatMap() { freePages(slots_, capacity_ * sizeof(Slot)); }

  size_t size() const { return size_; }

  Value* find(uint64_t key) const {
    if (size_ == 0) {
      return nullptr;
    }
    Slot& slot = slots_[probe(key)];
    return slot.used ? &slot.value : nullptr;
  }

  /// Adds a default value where there is none.
  Value& operator[](uint64_t key) {
    if (2 * size_ >= capacity_) {
      grow();
    }
    Slot& slot = slots_[probe(key)];
    if (!slot.used) {
      slot = {key, Value{}, true};
      ++size_;
    }
    return slot.value;
  }

  std::optional<Value> take(uint64_t key) {
    const Value* found = find(key);
    if (found == nullptr) {
      return std::nullopt;
    }
    const Value value = *found;
    vacate(probe(key));
    return value;
  }

  /// `shouldErase(key, value)` may be asked twice about an entry that it keeps.
  template <typename Predicate>
  void eraseIf(Predicate shouldErase) {
    for (size_t index = 0; index < capacity_; ++index) {
      while (slots_[index].used && shouldErase(slots_[index].key, slots_[index].value)) {
        vacate(index);
      }
    }
  }

  template <typename Visitor>
  void forEach(Visitor visit) const {
    for (size_t index = 0; index < capacity_; ++index) {
      if (slots_[index].used) {
        visit(slots_[index].key, slots_[index].value);
      }
    }
  }

 private:
  struct Slot {
    uint64_t key;
    Value value;
    bool used;
  };

  size_t wrap(size_t index) const { return index & (capacity_ - 1); }

  size_t probe(uint64_t key) const {
    size_t index = wrap(scramble(key));
    while (slots_[index].used && slots_[index].key != key) {
      index = wrap(index + 1);
    }
    return index;
  }

  // Pulls later entries of the run into the hole, so that lookups need no tombstones.
  void vacate(size_t hole) {
    for (size_t next = wrap(hole + 1); slots_[next].used; next = wrap(next + 1)) {
      if (wrap(next - scramble(slots_[next].key)) >= wrap(next - hole)) {
        slots_[hole] = slots_[next];
        hole = next;
      }
    }
    slots_[hole].used = false;
    --size_;
  }

  void grow() {
    constexpr size_t kFirstCapacity = 64;
    const size_t oldCapacity = capacity_;
    capacity_ = oldCapacity == 0 ? kFirstCapacity : 2 * oldCapacity;
    Slot* old = std::exchange(slots_, static_cast<Slot*>(allocatePages(capacity_ * sizeof(Slot))));
    for (size_t index = 0; index < oldCapacity; ++index) {
      if (old[index].used) {
        slots_[probe(old[index].key)] = old[index];
      }
    }
    freePages(old, oldCapacity * sizeof(Slot));
  }

  Slot* slots_ = nullptr;
  size_t capacity_ = 0;
  size_t size_ = 0;
};

}  // namespace tranche
