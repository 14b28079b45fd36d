#include "agent/inject/driver_files.h"

#include <array>

#include "abi/tables.h"

namespace tranche::agent {
namespace {

/// A host's own, the GPU Operator's, and GKE's.
constexpr std::array kRoots{"/", "/run/nvidia/driver", "/home/kubernetes/bin/nvidia"};
constexpr std::array kLibraryFolders{"usr/lib/x86_64-linux-gnu",
                                     "usr/lib/x86_64-linux-gnu/nvidia/current",
                                     "usr/lib/aarch64-linux-gnu",
                                     "usr/lib64",
                                     "usr/lib",
                                     "usr/local/nvidia/lib64",
                                     "lib64"};
constexpr std::array kProgramFolders{"usr/bin", "usr/local/nvidia/bin", "bin"};

/// The stem of each file, and its soname's number. With none, the soname is the file's own name.
constexpr std::array<std::pair<const char*, const char*>, 12> kLibraries{{
    {"libcuda", "1"},
    {"libnvidia-ml", "1"},
    {"libnvidia-ptxjitcompiler", "1"},
    {"libnvidia-nvvm", "4"},
    {"libnvidia-opencl", "1"},
    {"libnvidia-encode", "1"},
    {"libnvidia-opticalflow", "1"},
    {"libnvcuvid", "1"},
    {"libcudadebugger", "1"},
    {"libnvidia-gpucomp", nullptr},
    {"libnvidia-compiler", nullptr},
    {"libnvidia-fatbinaryloader", nullptr},
}};

template <size_t Count>
std::optional<fs::path> findIn(const fs::path& root, const std::array<const char*, Count>& folders,
                               const std::string& name) {
  for (const char* folder : folders) {
    if (std::error_code missing; fs::is_regular_file(root / folder / name, missing)) {
      return root / folder / name;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> findLibrary(const fs::path& root, const std::string& name) {
  return findIn(root, kLibraryFolders, name);
}

fs::path findDriverRoot(const fs::path& hostMount) {
  for (const char* root : kRoots) {
    if (findLibrary(hostMount / fs::path(root).relative_path(), NvmlTable::kLibrary)) {
      return root;
    }
  }
  return kRoots.front();
}

std::optional<DriverFiles> findDriverFiles(const fs::path& root, const std::string& version) {
  if (!findLibrary(root, "libcuda.so." + version)) {
    return std::nullopt;
  }
  DriverFiles files;
  for (const auto& [stem, number] : kLibraries) {
    const std::string plain = std::string(stem) + ".so";
    const std::string dotted = plain + ".";
    if (const std::optional<fs::path> file = findLibrary(root, dotted + version)) {
      files.libraries.push_back({*file, {dotted + (number != nullptr ? number : version), plain}});
    }
  }
  if (const std::optional<fs::path> program = findIn(root, kProgramFolders, "nvidia-smi")) {
    files.programs.push_back(*program);
  }
  return files;
}

DriverFiles simulatedDriverFiles(const fs::path& folder) {
  return {{{folder / "libcuda.so.1", {"libcuda.so.1", "libcuda.so"}},
           {folder / "libnvidia-ml.so.1", {"libnvidia-ml.so.1", "libnvidia-ml.so"}}},
          {}};
}

}  // namespace tranche::agent
