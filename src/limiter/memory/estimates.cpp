#include "limiter/memory/estimates.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>

#include "base/file.h"
#include "limiter/memory/blocks.h"

namespace tranche {
namespace {

uint64_t elementBytes(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  switch (shape.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
    case CU_AD_FORMAT_NV12:
      return shape.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return times(2, shape.NumChannels);
    default:
      const bool isCompressed =
          shape.Format >= CU_AD_FORMAT_BC1_UNORM && shape.Format <= CU_AD_FORMAT_BC7_UNORM_SRGB;
      return isCompressed ? 1 : times(4, shape.NumChannels);
  }
}

/// Arrays are stored in tiles, which shrink to fit a short side.
uint64_t tiled(uint64_t length, uint64_t largestTile) {
  length = std::max<uint64_t>(length, 1);
  return length < largestTile ? std::bit_ceil(length) : roundUp(length, largestTile);
}

/// `declaration` is what follows ".global", as in ".align 4 .b8 table[1024][4]".
uint64_t declaredBytes(std::string_view declaration) {
  std::string_view head = nextField(declaration, '[');
  uint64_t bytes = declaration.empty() ? 0 : 1;
  for (nextField(head, '.'); !head.empty();) {
    std::string_view word = nextField(head, '.');
    const bool isVector = consume(word, "v");
    if (isVector || consume(word, "b") || consume(word, "u") || consume(word, "s") ||
        consume(word, "f")) {
      bytes = times(bytes, consumeNumber(word).value_or(isVector ? 1 : 8) / (isVector ? 1 : 8));
    }
  }
  while (!declaration.empty()) {
    std::string_view length = trimmed(nextField(declaration, '['));
    bytes = times(bytes, consumeNumber(length, consume(length, "0x") ? 16 : 10).value_or(1));
  }
  return bytes;
}

uint64_t ptxBytes(std::string_view text) {
  constexpr std::string_view kGlobal = ".global";
  uint64_t bytes = 0;
  for (size_t at = text.find(kGlobal); at != std::string_view::npos; at = text.find(kGlobal)) {
    // In "ld.global" and the like it is part of an instruction.
    const bool startsWord = at == 0 || text[at - 1] <= ' ' || text[at - 1] == ';';
    text.remove_prefix(at + kGlobal.size());
    if (startsWord) {
      const size_t end = std::min(text.find_first_of(";=\n"), text.size());
      bytes = std::min(bytes + declaredBytes({text.data(), end}), kBeyondAnyCard);
    }
  }
  return bytes;
}

uint64_t cubinBytes(const char* image, size_t size) {
  Elf64_Ehdr header{};
  if (size < sizeof header || image[EI_CLASS] != ELFCLASS64) {
    return 0;
  }
  std::memcpy(&header, image, sizeof header);
  if (header.e_shoff > size || (size - header.e_shoff) / sizeof(Elf64_Shdr) < header.e_shnum) {
    return 0;
  }
  uint64_t bytes = 0;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section{};
    std::memcpy(&section, image + header.e_shoff + index * sizeof section, sizeof section);
    bytes += (section.sh_flags & SHF_ALLOC) == 0 ? 0 : roundUp(section.sh_size, 1);
    bytes = std::min(bytes, kBeyondAnyCard);
  }
  return bytes;
}

}  // namespace

Charge contextFootprint(uint64_t residentThreads) {
  // The card gives up 9 MiB more for a context than NVML lists under its process.
  return {.listed = residentThreads * kKiB + 260 * kMiB, .unlisted = 10 * kMiB};
}

uint64_t arrayBytes(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) {
    return 0;  // Backed by handles, which are charged themselves.
  }
  const bool isLayered = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const bool isVolume = shape.Depth > 0 && !isLayered;
  uint64_t bytes = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 32U); ++level) {
    const uint64_t row = roundUp(times(tiled(shape.Width >> level, 1), elementBytes(shape)), 64);
    const uint64_t rows = roundUp(tiled(shape.Height >> level, isVolume ? 8 : 128), 8);
    const uint64_t planes = isVolume ? tiled(shape.Depth >> level, 16) : tiled(shape.Depth, 1);
    bytes += times(times(row, rows), planes);
  }
  return bytes > kBlock / 2 ? roundUp(bytes, kBlock) : bytes;
}

uint64_t imageBytes(const void* image, size_t size) {
  const auto* text = static_cast<const char*>(image);
  if (text == nullptr || size < SELFMAG) {
    return 0;
  }
  if (std::strncmp(text, ELFMAG, SELFMAG) == 0) {
    return cubinBytes(text, size);
  }
  // A fat binary's header holds a null byte within its first eight.
  return ptxBytes({text, size == SIZE_MAX ? std::strlen(text) : strnlen(text, size)});
}

uint64_t imageFileBytes(const char* path) {
  const File file = path == nullptr ? File() : File::open(path, O_RDONLY);
  const size_t size = file.facts().value_or(FileFacts{}).size;
  void* image = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (image == MAP_FAILED) {
    return 0;
  }
  const uint64_t bytes = imageBytes(image, size);
  munmap(image, size);
  return bytes;
}

}  // namespace tranche
