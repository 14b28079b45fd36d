// TRANCHE_EXPORT(name, function) defines the C function `name` as another name for `function`.
#pragma once

#include <string_view>

namespace tranche {

constexpr bool usesPerThreadStream(std::string_view name) {
  return name.ends_with("_ptsz") || name.ends_with("_ptds");
}

}  // namespace tranche

// A macro cannot name the parameters of a C function, so the export is a jump.
#if defined(__x86_64__)
#define TRANCHE_JUMP(pointer) "endbr64; jmp *" pointer "(%rip)"
#else
#define TRANCHE_JUMP(pointer) \
  "hint #34; adrp x16, " pointer "; ldr x16, [x16, :lo12:" pointer "]; br x16"
#endif

// clang-format off
#define TRANCHE_EXPORT(name, function)                                                      \
  extern "C" [[gnu::used]] void* const tranche_hook_##name = reinterpret_cast<void*>(function); \
  asm(".pushsection .text\n.p2align 4\n.globl " #name "\n.type " #name ", %function\n"      \
      #name ": " TRANCHE_JUMP("tranche_hook_" #name) "\n.size " #name ", . - " #name        \
      "\n.popsection")
// clang-format on
