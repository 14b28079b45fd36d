#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "loads/memory_ways.h"
#include "nvml/inventory.h"
#include "state/limits.h"
#include "util/child.h"

namespace tranche::bench {

/// How a worker is limited. The default is a bare run.
struct Setting {
  Variables variables;
  /// What goes before the worker's own command.
  std::vector<std::string> wrapper;
};

/// One card, and the means to run loads on it in processes of their own.
class Lab {
 public:
  struct MemoryRun {
    /// The most that the card had in use above its level before the run.
    uint64_t peak;
    /// What ended the taking. Success means that nothing did.
    CUresult status;
  };

  /// An empty `card` means the first.
  Lab(Hardware hardware, const std::string& card);
  Lab(const Lab&) = delete;
  Lab& operator=(const Lab&) = delete;
  ~Lab();

  const Inventory& inventory() const { return inventory_; }
  const CardInfo& card() const { return card_; }
  bool isSimulated() const;

  /// A new tenant under `library`, by HAMi's variables. A `compute` of zero is no limit.
  Setting underLibrary(const std::filesystem::path& library, uint64_t memory, unsigned compute);
  /// A new tenant on this card, by `tranche run`.
  Setting underRun(std::vector<std::string> flags) const;
  /// A new folder with a grant in it, as a node's agent would mount.
  std::filesystem::path grantFolder(const Limits& limits);
  /// Runs `tranche` and returns its output.
  std::string command(std::vector<std::string> arguments) const;
  /// A path that LD_PRELOAD can carry.
  std::filesystem::path linkTo(const std::filesystem::path& target);

  std::unique_ptr<Child> start(const Setting& setting, std::vector<std::string> arguments) const;
  /// The number that a worker prints. Fails with the worker's last words if it prints none.
  static double resultOf(Child& worker, Nanos timeout);
  double measure(const Setting& setting, const std::vector<std::string>& arguments,
                 Nanos timeout = 60s) const;

  /// The card's nanoseconds for each iteration, as a worker takes them.
  std::string speed();
  /// Rounds a second, measured once.
  double bareRate(const std::string& family, std::string_view name);
  /// `family` is busy, light or fine.
  double runLoad(const Setting& setting, const std::string& family, std::string_view name,
                 Nanos duration);
  MemoryRun takeMemory(const Setting& setting, const loads::MemoryWay& way, uint64_t goal) const;

 private:
  Inventory inventory_;
  CardInfo card_;
  std::filesystem::path scratch_;
  Variables common_;
  int filesMade_ = 0;
  std::optional<double> nanosPerIteration_;
  std::map<std::string, double> bareRates_;
};

}  // namespace tranche::bench
