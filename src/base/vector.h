#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "base/pages.h"

namespace tranche {

/// A growing array of plain values, on pages of its own.
template <typename T>
class Vector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Vector() = default;
  Vector(const Vector&) = delete;
  Vector& operator=(const Vector&) = delete;
  ~Vector() { freePages(static_cast<void*>(items_), capacity_ * kItemBytes); }

  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) const { return items_[index]; }

  /// New items hold whatever was there before.
  void resize(size_t size) {
    if (size > capacity_) {
      constexpr size_t kFirstPage = 4096;
      const size_t capacity = std::max({size, 2 * capacity_, kFirstPage / kItemBytes});
      auto* items = static_cast<T*>(allocatePages(capacity * kItemBytes));
      std::copy(begin(), end(), items);
      freePages(static_cast<void*>(items_), capacity_ * kItemBytes);
      items_ = items;
      capacity_ = capacity;
    }
    size_ = size;
  }

  void push(T item) {
    resize(size_ + 1);
    items_[size_ - 1] = item;
  }

  void insert(size_t index, T item) {
    resize(size_ + 1);
    std::copy_backward(begin() + index, end() - 1, end());
    items_[index] = item;
  }

  T pop() { return items_[--size_]; }

  /// Asks about each item once, in order, and keeps the order of the rest.
  template <typename Predicate>
  void eraseIf(Predicate shouldErase) {
    size_t kept = 0;
    for (T& item : *this) {
      if (!shouldErase(item)) {
        items_[kept++] = item;
      }
    }
    size_ = kept;
  }

 private:
  static constexpr size_t kItemBytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace tranche
