#pragma once

#include "base/flat_map.h"
#include "limiter/process/cards.h"
#include "limiter/process/code.h"

namespace tranche {

/// What launching a graph will take: its allocation nodes, and its kernels' stacks.
class Graphs {
 public:
  Graphs(Cards& cards, Code& code) : cards_(cards), code_(code) {}

  CUresult instantiate(Context& context, const CUgraphExec* exec, CUgraph graph, DriverCall call);
  void forget(CUgraphExec exec);

  /// For a launch or an upload. Sets `isSettled` if launching it again will take nothing new.
  CUresult launch(Context& context, CUgraphExec exec, DriverCall call, bool& isSettled);

 private:
  struct Allocated {
    Card* card;
    uint64_t bytes;
    /// The card's count of trims when the graph last had this memory.
    std::optional<uint64_t> heldAt;
  };

  struct Needs {
    uint64_t nodes = 0;
    uint64_t stackBytes = 0;
    std::array<Allocated, kMaxCards> allocated{};
    size_t cardCount = 0;
    bool wasLaunched = false;
  };

  struct Range {
    CUdevice device;
    uint64_t start;
    uint64_t end;
  };

  CUresult rank(Context& context, CUgraph graph, Needs& needs, Vector<Range>& ranges);
  CUresult sumByCard(Vector<Range>& ranges, Needs& needs);

  Cards& cards_;
  Code& code_;
  Mutex mutex_;
  FlatMap<Needs> needs_;
};

}  // namespace tranche
