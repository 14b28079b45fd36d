#include "base/elf_object.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <atomic>

#include <algorithm>

namespace tranche {

bool sameName(const char* left, const char* right) {
  for (; *left == *right; ++left, ++right) {
    if (*left == '\0') {
      return true;
    }
  }
  return false;
}

ElfObject::ElfObject(uintptr_t base, const Elf64_Dyn* dynamic) : base_(base), dynamic_(dynamic) {
  readDynamicSection();
}

ElfObject::ElfObject(const dl_phdr_info& info)
    : base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_DYNAMIC) {
      dynamic_ = reinterpret_cast<const Elf64_Dyn*>(base_ + segment.p_vaddr);
    }
  }
  readDynamicSection();
}

void ElfObject::readDynamicSection() {
  auto number = [this](Elf64_Sxword tag) -> uint64_t {
    for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) {
        return entry->d_un.d_val;
      }
    }
    return 0;
  };
  // The loader rebases these entries in place, except in a read-only section such as the vDSO's.
  auto table = [&](Elf64_Sxword tag) {
    const uint64_t value = number(tag);
    return reinterpret_cast<void*>(value != 0 && value < base_ ? base_ + value : value);
  };
  symbols_ = static_cast<Elf64_Sym*>(table(DT_SYMTAB));
  names_ = static_cast<const char*>(table(DT_STRTAB));
  versions_ = static_cast<const uint16_t*>(table(DT_VERSYM));
  gnuHash_ = static_cast<const uint32_t*>(table(DT_GNU_HASH));
  sysvHash_ = static_cast<const uint32_t*>(table(DT_HASH));
  data_ = {static_cast<const Elf64_Rela*>(table(DT_RELA)), number(DT_RELASZ) / sizeof(Elf64_Rela)};
  data_ = data_.subspan(number(DT_RELACOUNT));  // Those name no symbol.
  calls_ = {static_cast<const Elf64_Rela*>(table(DT_JMPREL)),
            number(DT_PLTRELSZ) / sizeof(Elf64_Rela)};
}

bool ElfObject::isSelf() const {
  return dynamic_ == static_cast<const Elf64_Dyn*>(_DYNAMIC);
}

bool ElfObject::contains(const void* address) const {
  return segmentAt(PT_LOAD, reinterpret_cast<uintptr_t>(address)) != nullptr;
}

const Elf64_Phdr* ElfObject::segmentAt(uint32_t type, uintptr_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == type && address - (base_ + segment.p_vaddr) < segment.p_memsz) {
      return &segment;
    }
  }
  return nullptr;
}

bool ElfObject::defines(uint32_t index, const char* name) const {
  constexpr uint16_t kNotDefault = 0x8000;
  const Elf64_Sym& symbol = symbols_[index];
  return symbol.st_shndx != SHN_UNDEF && symbol.st_value != 0 &&
         (versions_ == nullptr || (versions_[index] & kNotDefault) == 0) &&
         sameName(names_ + symbol.st_name, name);
}

Elf64_Sym* ElfObject::definition(const char* name) const {
  if (gnuHash_ == nullptr) {
    const uint32_t symbolCount = sysvHash_ == nullptr ? 0 : sysvHash_[1];
    for (uint32_t index = 0; index < symbolCount; ++index) {
      if (defines(index, name)) {
        return &symbols_[index];
      }
    }
    return nullptr;
  }
  uint32_t hash = 5381;
  for (const char* letter = name; *letter != '\0'; ++letter) {
    hash = hash * 33 + static_cast<unsigned char>(*letter);
  }
  const uint32_t bucketCount = gnuHash_[0];
  const uint32_t firstHashed = gnuHash_[1];
  const size_t filterWords = size_t{2} * gnuHash_[2];
  const uint32_t* buckets = gnuHash_ + 4 + filterWords;
  const uint32_t* chains = buckets + bucketCount;
  for (uint32_t index = bucketCount == 0 ? 0 : buckets[hash % bucketCount]; index != 0; ++index) {
    if (defines(index, name)) {
      return &symbols_[index];
    }
    if ((chains[index - firstHashed] & 1U) != 0) {
      break;
    }
  }
  return nullptr;
}

void ElfObject::forEachDefinition(FunctionRef<void(const char*)> visit) const {
  uint32_t count = sysvHash_ == nullptr ? 0 : sysvHash_[1];
  if (gnuHash_ != nullptr) {
    // The table ends with the last of the chains.
    const std::span buckets(gnuHash_ + 4 + size_t{2} * gnuHash_[2], gnuHash_[0]);
    const uint32_t* chains = buckets.data() + buckets.size();
    count = buckets.empty() ? 0 : *std::ranges::max_element(buckets);
    for (bool isLast = count == 0; !isLast; ++count) {
      isLast = (chains[count - gnuHash_[1]] & 1U) != 0;
    }
  }
  for (uint32_t index = 0; index < count; ++index) {
    if (const char* name = names_ + symbols_[index].st_name; defines(index, name)) {
      visit(name);
    }
  }
}

void* ElfObject::addressOf(const char* name) const {
  const Elf64_Sym* symbol = definition(name);
  return symbol == nullptr ? nullptr : reinterpret_cast<void*>(base_ + symbol->st_value);
}

const char* ElfObject::importedName(const Elf64_Rela& relocation) const {
  const uint64_t index = ELF64_R_SYM(relocation.r_info);
  const bool isImport = index != 0 && symbols_[index].st_shndx == SHN_UNDEF;
  return isImport ? names_ + symbols_[index].st_name : nullptr;
}

bool ElfObject::overwrite(uint64_t& word, uint64_t value) const {
  const auto address = reinterpret_cast<uintptr_t>(&word);
  const Elf64_Phdr* segment = segmentAt(PT_LOAD, address);
  if (segment == nullptr) {
    return false;
  }
  const uintptr_t pageSize = getauxval(AT_PAGESZ);
  const uintptr_t page = address & -pageSize;
  // The loader seals RELRO up to its last whole page.
  const bool isSealed = segmentAt(PT_GNU_RELRO, page + pageSize - 1) != nullptr;
  const bool isWritable = (segment->p_flags & PF_W) != 0 && !isSealed;
  const int protection = PROT_READ | ((segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  if (!isWritable &&
      // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): other threads may be running there.
      mprotect(reinterpret_cast<void*>(page), pageSize, protection | PROT_WRITE) != 0) {
    return false;
  }
  std::atomic_ref(word).store(value);
  if (!isWritable) {
    mprotect(reinterpret_cast<void*>(page), pageSize, protection);
  }
  return true;
}

}  // namespace tranche
