// Containers' shares of a card's time.
#include "cluster/node_fixture.h"

namespace tranche::test {
namespace {

/// `seconds` of the card's time, in kernels of a millisecond.
std::string work(double seconds) {
  return fmt::format("spin {:.0f} 1000", seconds * 1000);
}

double percentOf(double seconds, uint64_t nanosTaken) {
  return 100 * seconds / (static_cast<double>(nanosTaken) / 1e9);
}

TEST_F(OnGpuNode, ContainersGetTheTimeThatTheyBooked) {
  node().startAgent({.flags = {"--gpu-manager"}});
  run(onCard(0, "forced", {{"gpumem", "1000"}, {"gpucores", "10"}})
          .with("/spec/containers/0/env/0",
                {{"name", "GPU_CORE_UTILIZATION_POLICY"}, {"value", "force"}}));
  run(onCard(0, "vcuda", {{"vcuda-core", "20"}, {"vcuda-memory", "4"}})
          .annotate(kube::kVcudaCoreLimit, "40"));
  run(onCard(1, "large", {{"gpumem", "1000"}, {"gpucores", "70"}}));
  run(onCard(1, "small", {{"gpumem", "1000"}, {"gpucores", "30"}}));
  for (const char* name : {"forced", "vcuda", "large", "small"}) {
    node().findingsOf(name);
  }
  const auto alone = [&](const char* name, double seconds) {
    const auto puppet = node().puppetIn(name, "env -i /bin/puppet");
    puppet->ask(work(0.1));
    return percentOf(seconds, puppet->ask(work(seconds)));
  };
  EXPECT_NEAR(alone("forced", 0.5), 10, 1);
  EXPECT_NEAR(alone("vcuda", 1), 40, 3);
  EXPECT_GT(alone("small", 1), 85);

  const auto large = node().puppetIn("large");
  const auto small = node().puppetIn("small");
  large->writeLine(work(3.5));
  small->writeLine(work(1.5));
  EXPECT_NEAR(percentOf(3.5, large->answer()[0]), 70, 7);
  EXPECT_NEAR(percentOf(1.5, small->answer()[0]), 30, 4);
  EXPECT_TRUE(soon([] {
    return sumOf(GpuNode::metrics(), "tranche_container_gpu_seconds_total", "\"large\"") > 3.3;
  }));
  EXPECT_GT(sumOf(GpuNode::metrics(), "tranche_container_waited_seconds_total", "\"forced\""), 3);
}

}  // namespace
}  // namespace tranche::test
