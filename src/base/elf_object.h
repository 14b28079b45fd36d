#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "base/function_ref.h"

namespace tranche {

/// strcmp, for code that runs before a sanitizer's own strcmp can be called.
bool sameName(const char* left, const char* right);

/// The dynamic symbols and relocations of a loaded object. Reading them calls nothing in libc.
class ElfObject {
 public:
  explicit ElfObject(const link_map& map) : ElfObject(map.l_addr, map.l_ld) {}
  explicit ElfObject(const dl_phdr_info& info);

  uintptr_t base() const { return base_; }
  bool contains(const void* address) const;

  /// Whether this is the object that holds this code.
  bool isSelf() const;

  /// The default version of `name`, if the object defines it.
  Elf64_Sym* definition(const char* name) const;
  void* addressOf(const char* name) const;

  void forEachDefinition(FunctionRef<void(const char* name)> visit) const;

  std::span<const Elf64_Rela> dataRelocations() const { return data_; }
  std::span<const Elf64_Rela> callRelocations() const { return calls_; }

  /// The name that `relocation` asks another object for, or null.
  const char* importedName(const Elf64_Rela& relocation) const;

  /// Stores into the object, even where it is mapped read-only. Needs a dl_phdr_info.
  bool overwrite(uint64_t& word, uint64_t value) const;

 private:
  ElfObject(uintptr_t base, const Elf64_Dyn* dynamic);
  void readDynamicSection();
  bool defines(uint32_t index, const char* name) const;
  const Elf64_Phdr* segmentAt(uint32_t type, uintptr_t address) const;

  uintptr_t base_;
  const Elf64_Dyn* dynamic_ = nullptr;
  std::span<const Elf64_Phdr> segments_;
  Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
  const uint16_t* versions_ = nullptr;
  const uint32_t* gnuHash_ = nullptr;
  const uint32_t* sysvHash_ = nullptr;
  std::span<const Elf64_Rela> data_;
  std::span<const Elf64_Rela> calls_;
};

/// Calls `visit(info)` for each loaded object, in load order, until it returns false. Nothing is
/// loaded or unloaded meanwhile.
template <typename Visitor>
void forEachLoadedObject(Visitor visit) {
  dl_iterate_phdr([](dl_phdr_info* info, size_t,
                     void* erased) { return (*static_cast<Visitor*>(erased))(*info) ? 0 : 1; },
                  &visit);
}

}  // namespace tranche
