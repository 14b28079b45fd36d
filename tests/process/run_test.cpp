#include <sys/stat.h>

#include <csignal>

#include "support/host.h"

namespace tranche::test {
namespace {

class Run : public Host {
 protected:
  /// The size of its first card, as a program sees it.
  uint64_t totalSeenBy(const Command& command, const Variables& variables = {}) const {
    return startOnCard(command, variables)->askAll("cuda-figures").at(1);
  }

  std::string program(const std::string& name, const std::string& contents,
                      mode_t mode = 0755) const {
    writeFile(scratch() / name, contents);
    chmod((scratch() / name).c_str(), mode);
    return scratch() / name;
  }
};

TEST_F(Run, ReadsEverySpellingOfASize) {
  for (const char* size : {"4Gi", "4GiB", "4G", "4g", "4096m", "4.0g", "25%"}) {
    EXPECT_EQ(totalSeenBy(under({"--memory", size})), 4 * kGiB) << size;
  }
}

TEST_F(Run, RefusesBadInputInOneLineAndRunsNothing) {
  const std::vector<std::pair<Command, std::string>> cases{
      {{"--memory", "4"}, "did you mean 4Gi"},
      {{"--memory", "4096"}, "did you mean 4096Mi"},
      {{"--memory", ""}, "not a size"},
      {{"--memory", "lots\n\033[2J"}, "lots\\x0a\\x1b[2J"},
      {{"--memory", "0g"}, "under 1Mi"},
      {{"--memory", "17Gi"}, "more than the card's"},
      {{"--memory", "101%"}, "not a percentage"},
      {{"--compute", "0"}, "not a percentage"},
      {{"--compute", "0.3"}, "not a percentage"},
      {{"--compute", "-5"}, "not a percentage"},
      {{"--compute", "30", "--burst", "20"}, "below the share"},
      {{"--priority", "first"}, "not a priority"},
      {{"--gpu", "2"}, "there is no card \"2\""},
      {{"--gpu", "0,"}, "there is no card"},
      {{"--gpu", "0,0"}, "named twice"},
      {{"--name", "two words"}, "--name"},
      {{"--memroy=4Gi"}, "--memroy"},
      {{"--memory", "1Gi", "--memory", "2Gi"}, "--memory"},
  };
  for (const auto& [flags, cause] : cases) {
    SCOPED_TRACE(testing::PrintToString(flags));
    expectRefusal(execute(under(flags, {"echo", "ran"})), cause);
  }
  expectRefusal(execute({kTranche, "run", "--memory", "1Gi"}), "no program");
}

TEST_F(Run, RefusesWithNoDriverOrNoCard) {
  expectRefusal(execute(under({}, {"echo"}), {{"TRANCHE_SIM_CARDS", "0"}}), "finds no card");
  expectRefusal(execute(under({}, {"echo"}), {{"TRANCHE_SIM_FAIL", "nvmlInit_v2:9"}}),
                "does not answer");
  program("libnvidia-ml.so.1", "not a library");
  expectRefusal(execute(under({}, {"echo"}), {{"LD_LIBRARY_PATH", scratch().path()}}),
                "no NVIDIA driver");
}

TEST_F(Run, SimulatesWithNoDriverOnThePath) {
  EXPECT_EQ(totalSeenBy(under({"--simulate"}), {{"LD_LIBRARY_PATH", ""}}), 16 * kGiB);
}

TEST_F(Run, LeavesArgumentsStatusAndSignalsToTheProgram) {
  const Outcome outcome =
      execute({kTranche, "run", "--compute", "5", "sh", "-c", R"(printf '[%s]' "$@"; exit 7)", "sh",
               "--help", "", "a b", "--"});
  EXPECT_EQ(outcome.output, "[--help][][a b][--]");
  EXPECT_EQ(outcome.status, 7);
  const auto shell = start(under({}, {"sh", "-c", "echo $$; read -r _"}));
  EXPECT_EQ(shell->answer().at(0), shell->pid());
  kill(shell->pid(), SIGTERM);
  EXPECT_EQ(shell->finish(kPatience), 128 + SIGTERM);
}

TEST_F(Run, GivesAShellsStatusForAProgramThatCannotRun) {
  EXPECT_EQ(execute(under({}, {"no-such-program"})).status, 127);
  EXPECT_EQ(execute(under({}, {program("plain", "", 0644)})).status, 126);
}

TEST_F(Run, GivesOnlyTheChosenCardsInTheirOrder) {
  const auto puppet = startOnCard(under({"--gpu", "1"}));
  EXPECT_EQ(usedOnCard(0), 0);
  EXPECT_GT(usedOnCard(1), 0);
  EXPECT_EQ(puppet->ask("use 1"), CUDA_ERROR_INVALID_DEVICE);
  const auto stray = start(under({"--gpu", "1"}, {"env", "CUDA_VISIBLE_DEVICES=0", kPuppet}));
  EXPECT_EQ(stray->ask("use 0"), CUDA_ERROR_NOT_PERMITTED);
  EXPECT_THAT(stray->errors(), HasSubstr("not granted"));
}

TEST_F(Run, IsOnlyTightenedByNestingAndByVariables) {
  const Command small{"--memory", "1Gi"};
  const Command large{"--memory", "2Gi"};
  EXPECT_EQ(totalSeenBy(under(small, under(large))), kGiB);
  EXPECT_EQ(totalSeenBy(under(large, under(small))), kGiB);
  EXPECT_EQ(totalSeenBy(under(small, {"env", "CUDA_DEVICE_MEMORY_LIMIT=2g", kPuppet})), kGiB);
  EXPECT_EQ(totalSeenBy(under(large, {"env", "CUDA_DEVICE_MEMORY_LIMIT=1g", kPuppet})), kGiB);
  EXPECT_EQ(totalSeenBy(under(large), limitedTo("1g")), kGiB);
  expectRefusal(execute(under({"--gpu", "0"}, under({"--gpu", "1"}))), "not granted");
  expectRefusal(execute(under({}, under({}, under({}, under({}, under({})))))), "4 deep");
}

TEST_F(Run, RefusesANameInUseUntilItsJobEnds) {
  auto first = startOnCard(under({"--name", "job"}));
  expectRefusal(execute(under({"--name", "job"}, {"true"})), "already running");
  first.reset();
  EXPECT_EQ(execute(under({"--name", "job"}, {"true"})).status, 0);
  EXPECT_EQ(stateFiles(".grant").size(), 1);
}

TEST_F(Run, RefusesProgramsThatTheLibraryCannotEnter) {
  const std::string isStatic = kBuild / "tests/static_program";
  expectRefusal(execute(under({}, {isStatic})), "statically linked");
  expectRefusal(execute(under({}, {program("script", "#!" + isStatic + "\n")})),
                "statically linked");
  expectRefusal(execute(under({}, {kBuild / "tests/musl_program"})), "musl");
}

TEST_F(Run, RefusesASetuidProgram) {
  const std::string copy = program("setuid", readFile("/bin/true"));
  if (chown(copy.c_str(), getuid() + 1, -1) != 0) {
    GTEST_SKIP() << "only root can give a file away";
  }
  chmod(copy.c_str(), 04755);
  expectRefusal(execute(under({}, {copy})), "setuid");
}

TEST_F(Run, WorksFromAnInstalledTreeMovedToAnAwkwardPath) {
  ASSERT_EQ(execute({TRANCHE_CMAKE, "--install", kBuild, "--prefix", scratch() / "tree"}).status,
            0);
  const fs::path moved = scratch() / "my tools:v1";
  fs::rename(scratch() / "tree", moved);
  EXPECT_EQ(totalSeenBy({moved / "bin/tranche", "run", "--simulate", "--memory", "1Gi", kPuppet},
                        {{"LD_LIBRARY_PATH", ""}}),
            kGiB);
  fs::remove(moved / "lib/libtranche.so");
  expectRefusal(execute({moved / "bin/tranche", "run", "echo"}), "cannot load the limiter");
}

class Damage : public Host {
 protected:
  static void expectNoCuda(Puppet& puppet, const std::string& cause) {
    EXPECT_EQ(puppet.ask("use 0"), CUDA_ERROR_NOT_PERMITTED);
    EXPECT_EQ(puppet.ask("allocate 1"), CUDA_ERROR_NOT_PERMITTED);
    EXPECT_THAT(puppet.errors(), HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(puppet.errors(), '\n'), 1);
  }
};

TEST_F(Damage, ToAGrantStopsCuda) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not a grant"},
      {"tranche-grant 9\n", "version"},
      {"tranche-grant 1\nname x\n", "cut short"},
      {std::string(100'000, 'x'), "grant"}};
  for (const auto& [contents, cause] : cases) {
    writeFile(scratch() / "grant", contents);
    expectNoCuda(
        *start({kPuppet}, {{"LD_PRELOAD", kLibrary}, {"TRANCHE_GRANT", scratch() / "grant"}}),
        cause);
  }
  expectNoCuda(*start({kPuppet}, {{"LD_PRELOAD", kLibrary}, {"TRANCHE_GRANT", scratch() / "gone"}}),
               "No such file");
}

TEST_F(Damage, ToALedgerStopsCuda) {
  startOnCard({kPuppet}, limitedTo("1g"));
  const fs::path ledger = stateFiles(".tranche").at(0);
  for (const size_t size : {fs::file_size(ledger), size_t{100}}) {
    writeFile(ledger, std::string(size, 'x'));
    expectNoCuda(*start({kPuppet}, limitedTo("1g")), "damaged");
  }
}

TEST_F(Damage, ToAVariableStopsCuda) {
  expectNoCuda(*start({kPuppet}, limitedTo("plenty")), "CUDA_DEVICE_MEMORY_LIMIT");
  expectNoCuda(*start({kPuppet}, limitedTo("4096")), "4096Mi");
  expectNoCuda(*start({kPuppet}, limitedTo("", "half")), "CUDA_DEVICE_SM_LIMIT");
}

using Bystander = Host;

TEST_F(Bystander, SeesNoThreadFileHandlerOrOutput) {
  const Command look{
      "sh", "-c",
      "grep -E '^(Threads|Sig(Blk|Ign|Cgt)|Umask)' /proc/self/status; ls /proc/self/fd"};
  const Outcome limited = execute(look, limitedTo("1g", "10"));
  EXPECT_THAT(limited.output, HasSubstr("Threads"));
  EXPECT_EQ(limited.output, execute(look).output);
  EXPECT_EQ(limited.errors, "");
  EXPECT_TRUE(fs::is_empty(scratch().path()));
}

}  // namespace
}  // namespace tranche::test
