#pragma once

#include <cstdint>
#include <string_view>

namespace tranche {

/// One-to-one, and every input bit reaches every output bit.
constexpr uint64_t scramble(uint64_t value) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 32U)) * kGoldenRatio;
  value = (value ^ (value >> 29U)) * kGoldenRatio;
  return value ^ (value >> 32U);
}

constexpr uint64_t hashPair(uint64_t first, uint64_t second) {
  return scramble(scramble(first) + second);
}

constexpr uint64_t hashText(std::string_view text) {
  uint64_t hash = text.size();
  for (const char byte : text) {
    hash = hashPair(hash, static_cast<unsigned char>(byte));
  }
  return hash;
}

inline uint64_t bitsOf(const void* handle) {
  return reinterpret_cast<uintptr_t>(handle);
}

}  // namespace tranche
