// Memory straight from the kernel. Code that is loaded into users' programs stays off malloc,
// since a replacement malloc may itself be calling CUDA.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <new>
#include <string_view>
#include <utility>

namespace tranche {

/// Zeroed memory. Ends the process when there is none, as operator new would.
inline void* allocatePages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    constexpr std::string_view kMessage = "tranche: the host is out of memory\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    abort();
  }
  return pages;
}

inline void freePages(void* pages, size_t bytes) {
  if (pages != nullptr) {
    munmap(pages, bytes);
  }
}

/// An object that is never destroyed, so that threads still running at exit may go on using it.
template <typename T, typename... Args>
T& makeImmortal(Args&&... args) {
  return *new (allocatePages(sizeof(T))) T(std::forward<Args>(args)...);
}

/// Hands out small objects and takes them back. Its pages stay mapped, so a stale pointer
/// still reads as a T.
template <typename T>
class Recycler {
 public:
  T* make() {
    if (spare_ == nullptr) {
      constexpr size_t kPerChunk = 64;
      auto* chunk = static_cast<Cell*>(allocatePages(kPerChunk * sizeof(Cell)));
      for (size_t i = 0; i < kPerChunk; ++i) {
        chunk[i].next = std::exchange(spare_, &chunk[i]);
      }
    }
    return new (&std::exchange(spare_, spare_->next)->value) T{};
  }

  void recycle(T* object) {
    object->~T();
    auto* cell = reinterpret_cast<Cell*>(object);
    cell->next = std::exchange(spare_, cell);
  }

 private:
  struct Cell {
    T value;
    Cell* next;
  };
  Cell* spare_ = nullptr;
};

}  // namespace tranche
