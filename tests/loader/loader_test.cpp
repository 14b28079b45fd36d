#include <regex>

#include "support/host.h"

namespace tranche::test {
namespace {

const fs::path kDependencies = TRANCHE_DEPS_DIR;
const fs::path kLockingNvml = "locking/libnvidia-ml.so.1";

class Preloaded : public Host {
 protected:
  /// `before` and `after` are other preloaded libraries.
  void expectSameButCapped(const Command& command, const Variables& variables = {},
                           const std::string& before = "", const std::string& after = "") const {
    const Outcome bare =
        execute(command, variables | Variables{{"LD_PRELOAD", before + ":" + after}});
    const Variables preload{{"LD_PRELOAD", before + ":" + library + ":" + after}};
    const Outcome limited = execute(command, variables | limitedTo("2g", "50") | preload);
    ASSERT_EQ(bare.status, 0) << bare.errors;
    ASSERT_THAT(bare.output, HasSubstr("uncapped"));
    EXPECT_EQ(limited.status, 0) << limited.errors;
    EXPECT_EQ(limited.output, std::regex_replace(bare.output, std::regex("uncapped"), "capped"));
  }

  std::string library = kLibrary;
  fs::path programs = kBuild / "tests/loader";
};

class Loader : public Preloaded, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "host") {
      return;
    }
    if (GetParam() == "aarch64") {
      useQemu();
      return;
    }
    const fs::path libraries =
        kDependencies / ("glibc-" + GetParam()) / "x86_64-conda-linux-gnu/sysroot/lib64";
    if (!fs::exists(libraries)) {
      GTEST_SKIP() << "./dev test fetches this glibc where micromamba is installed";
    }
    launcher_ = {libraries / "ld-linux-x86-64.so.2", "--library-path",
                 libraries.native() + ":" + kSimulator};
  }

  Command scenario(const std::string& name) const {
    return launcher_ + Command{programs / "scenarios", name};
  }
  Command linkedProgram() const { return launcher_ + Command{programs / "linked_program"}; }

 private:
  /// It is linked statically, so only the program that it runs obeys LD_PRELOAD.
  void useQemu() {
    const fs::path build = kBuild / "aarch64";
    if (!fs::exists(build)) {
      GTEST_SKIP() << "./dev test cross-builds for aarch64 on x86-64";
    }
    library = build / "lib/libtranche.so";
    programs = build / "tests/loader";
    launcher_ = {"/usr/bin/qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu", "-E",
                 "LD_LIBRARY_PATH=" + (build / "lib/tranche/sim").string()};
  }

  Command launcher_;
};

TEST_P(Loader, KeepsEveryKindOfLookup) {
  for (const char* name : {"byHandle", "byDefault", "byNext", "byProcAddress", "linkedPlugin"}) {
    SCOPED_TRACE(name);
    expectSameButCapped(scenario(name));
  }
}

TEST_P(Loader, KeepsAnRtldNextChain) {
  expectSameButCapped(scenario("chain"));
}

TEST_P(Loader, KeepsTheCallersScopeAndOrigin) {
  EXPECT_THAT(execute(scenario("callersPlace")).output,
              HasSubstr("own symbol: 1\nby run path: 1\nby origin: 1\n"));
  expectSameButCapped(scenario("callersPlace"));
}

TEST_P(Loader, KeepsDlerrorAndHidesCallsThatTheDriverLacks) {
  expectSameButCapped(scenario("errors"), {{"TRANCHE_SIM_DRIVER", "470"}});
}

TEST_P(Loader, LimitsADirectlyLinkedProgram) {
  expectSameButCapped(linkedProgram());
}

TEST_P(Loader, LimitsDeepBoundLibraries) {
  expectSameButCapped(scenario("deepBound"));
  expectSameButCapped(scenario("deepBoundBesideThreads"));
}

TEST_P(Loader, LimitsConstructors) {
  const Variables onLoad{{"PROBE_ON_LOAD", "1"}};
  expectSameButCapped(linkedProgram(), onLoad);
  expectSameButCapped(scenario("linkedPlugin"), onLoad);
  expectSameButCapped(scenario("deepBoundAfterDriver"), onLoad);
  expectSameButCapped(scenario("deepBound"), onLoad);
  expectSameButCapped(scenario("byHandle"), onLoad, "", programs / "liblinked.so");
}

TEST_P(Loader, LimitsAMallocReplacement) {
  expectSameButCapped(scenario("inMalloc"), {}, programs / "libcuda_malloc.so", "");
  expectSameButCapped(scenario("inMalloc"), {}, "", programs / "libcuda_malloc.so");
}

TEST_P(Loader, StartsNvmlWhileTheProgramHoldsALockThatItNeeds) {
  const fs::path nvml = programs / kLockingNvml;
  expectSameButCapped(scenario("linkedPlugin"), {{"PROBE_ON_LOAD", "1"}}, "", nvml);
  expectSameButCapped(scenario("inMalloc"), {}, programs / "libcuda_malloc.so", nvml);
}

TEST_F(Preloaded, StartsNvmlWhileTheDriverMakesAContext) {
  const Variables preload{{"LD_PRELOAD", library + ":" + (programs / kLockingNvml).string()}};
  const Outcome outcome =
      execute({programs / "scenarios", "byHandle"}, limitedTo("2g", "50") | preload);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.errors, HasSubstr("NVML was started on another thread"));
}

TEST_P(Loader, SharesDlsymWithAnotherInterposer) {
  expectSameButCapped(scenario("byHandle"), {}, programs / "libinterposer.so", "");
  expectSameButCapped(scenario("byHandle"), {}, "", programs / "libinterposer.so");
}

TEST_P(Loader, FollowsForkAndExec) {
  expectSameButCapped(scenario("forkThenExec") + scenario("byHandle"));
}

TEST_P(Loader, LetsALibrarysOwnStubsLoadTheDriver) {
  expectSameButCapped(scenario("lazyStubs"));
}

TEST_P(Loader, LimitsAChildWhosePreloadWasReplaced) {
  if (GetParam() == "aarch64") {
    GTEST_SKIP() << "the host's shell cannot load this library";
  }
  std::string command;
  for (const std::string& word : scenario("byHandle")) {
    command += " '" + word + "'";
  }
  const std::string bare = execute(scenario("replacedPreload") + Command{command}).output;
  EXPECT_EQ(std::ranges::count(bare, '\n'), 2 * 12);
  expectSameButCapped(scenario("replacedPreload") + Command{command});
}

TEST_P(Loader, HoldsTenPercentOfCompute) {
  const Variables force{{"GPU_CORE_UTILIZATION_POLICY", "force"}, {"LD_PRELOAD", library}};
  const Outcome outcome = execute(scenario("compute"), limitedTo("2g", "10") | force);
  ASSERT_THAT(outcome.output, testing::StartsWith("capped\n"));
  EXPECT_GE(std::stoi(outcome.output.substr(outcome.output.find('\n'))), 600);
  EXPECT_THAT(outcome.errors, testing::Not(HasSubstr("thread")));
}

INSTANTIATE_TEST_SUITE_P(Glibc, Loader,
                         testing::Values("host", "2.17", "2.28", "2.34", "2.39", "aarch64"),
                         [](const auto& test) { return testName(test.param); });

TEST_F(Preloaded, LimitsAnAddressSanitizerProgram) {
  expectSameButCapped({programs / "sanitized_program"});
}

TEST_F(Preloaded, LimitsADriverThatForwardsToAnotherLibrary) {
  const Variables forwarding{{"LD_LIBRARY_PATH", (programs / "forwarding:").native() + kSimulator}};
  expectSameButCapped({programs / "scenarios", "byHandle"}, forwarding);
  expectSameButCapped({programs / "scenarios", "byProcAddress"}, forwarding);
  const Outcome outcome =
      execute({programs / "scenarios", "byProcAddress"},
              forwarding | limitedTo("2g") | Variables{{"HAND_OUT_UNEXPORTED", "1"}});
  EXPECT_EQ(outcome.output, "broken\n");
  EXPECT_THAT(outcome.errors, HasSubstr("cannot be limited"));
}

TEST_F(Preloaded, LetsPyTorchWithMklImport) {
  const fs::path python = kDependencies / "pytorch/bin/python";
  if (!fs::exists(python)) {
    GTEST_SKIP() << "./dev test fetches PyTorch where micromamba is installed";
  }
  const std::string script = "import torch; m = torch.ones(300, 300); print(int((m @ m).sum()))";
  const Outcome outcome = execute({python, "-c", script}, limitedTo("2g", "50"));
  EXPECT_EQ(outcome.output, "27000000\n") << outcome.errors;
}

}  // namespace
}  // namespace tranche::test
