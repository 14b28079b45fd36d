#include "limiter/gate/short_slice.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <thread>

namespace tranche {
namespace {

ShortSlice::Attributes ownAttributes() {
  ShortSlice::Attributes attributes{};
  syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0);
  return attributes;
}

TEST(ShortSlice, LastsForItsScopeAndUndoesNoRenice) {
  const Nanos usual = ownAttributes().slice;
  if (usual == 0ns) {
    GTEST_SKIP() << "a thread can choose its slice only since Linux 6.12";
  }
  std::jthread([&] {
    {
      const ShortSlice unwanted(false);
      EXPECT_EQ(ownAttributes().slice, usual);
      const ShortSlice slice(true);
      EXPECT_EQ(ownAttributes().slice, ShortSlice::kShortest);
      setpriority(PRIO_PROCESS, gettid(), 19);
    }
    EXPECT_EQ(ownAttributes().slice, usual);
    EXPECT_EQ(ownAttributes().nice, 19);
  }).join();
}

}  // namespace
}  // namespace tranche
