#pragma once

#include <span>

#include "limiter/policy/environment.h"

namespace tranche {

/// What the entries on a board mean for running side by side.
///
/// GPU-bound processes take turns with each other. Host-bound ones take none, since a turn would
/// reserve the gaps between their kernels too. They stop only while a holder excludes them.
struct Neighbours {
  /// Whether another tenant has a process of release 0.1. Such a process would be charged for the
  /// work of any that ran beside it, so all take turns while it is about.
  bool mustAllTakeTurns = false;
  bool hasHostBound = false;
  bool hasMoreUrgent = false;
  bool hasLessUrgent = false;
  /// Whether a holder excludes this process, and whether every such holder is less urgent.
  bool isExcluded = false;
  bool mayOverride = true;
  Interleaved interleaved;

  /// `entries[own]` is the asker's.
  static Neighbours of(std::span<const BoardEntry> entries, size_t own, Nanos now);
};

}  // namespace tranche
