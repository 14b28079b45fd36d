#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/bench/bench.h"
#include "cli/bench/demo.h"
#include "cli/bench/worker.h"
#include "cli/failure.h"
#include "cli/run.h"

namespace tranche::cli {
namespace {

constexpr const char* kSimulateHelp = "Use the simulated driver: two 16 GiB cards";

/// Unlike CLI11's own optionals, this tells an empty value from none.
CLI::Option* addText(CLI::App& command, const std::string& flag, std::optional<std::string>& value,
                     const std::string& help) {
  return command.add_option_function<std::string>(
      flag, [&value](const std::string& text) { value = text; }, help);
}

CLI::App* addRun(CLI::App& app, RunOptions& options) {
  CLI::App* command =
      app.add_subcommand("run", "Run a program under a memory cap and a compute limit");
  addText(*command, "--memory", options.memory, "Memory on each card, such as 4Gi or 25%")
      ->type_name("SIZE|N%");
  addText(*command, "--compute", options.compute, "Percent of each card's time")->type_name("N");
  addText(*command, "--gpu", options.cards, "The cards to use, in this order (default: all)")
      ->type_name("INDEX|UUID,...");
  addText(*command, "--name", options.name, "A name for the job")->type_name("NAME");
  command->add_flag("--simulate", options.simulate, kSimulateHelp);
  command->add_option("program", "The program and its arguments, after --");
  command->footer("Example:\n  tranche run --memory 4Gi --compute 30 -- python train.py");
  return command;
}

CLI::App* addBench(CLI::App& app, BenchOptions& options) {
  CLI::App* command =
      app.add_subcommand("bench", "Measure a limiter on this card, beside a bare run");
  addText(*command, "--library", options.library,
          "A limiter that reads HAMi's variables (default: ours)")
      ->type_name("PATH");
  command->add_flag("--json", options.json, "Print JSON");
  command->add_option("--only", options.only, "Only the measures that start so, such as share/30")
      ->type_name("PREFIX");
  command
      ->add_option("--seconds", options.seconds, "How long each compute load runs (default: 1.2)")
      ->check(CLI::Range(0.1, 600.0));
  command->add_option("--gpu", options.card, "The card, which must be idle (default: the first)")
      ->type_name("INDEX|UUID");
  command->add_flag("--simulate", options.simulate, kSimulateHelp);
  return command;
}

/// Takes the program and its arguments off the end of a `run`, so that the parser never sees them.
std::vector<std::string> takeProgram(const CLI::App& run, std::vector<std::string>& arguments) {
  size_t end = 1;
  for (; end < arguments.size() && arguments[end].starts_with('-') && arguments[end] != "--";
       ++end) {
    const CLI::Option* option = run.get_option_no_throw(arguments[end]);
    end += option != nullptr && option->get_items_expected_min() > 0 ? 1 : 0;
  }
  end = std::min(end, arguments.size());
  std::vector<std::string> program(arguments.begin() + static_cast<ptrdiff_t>(end),
                                   arguments.end());
  if (!program.empty() && program.front() == "--") {
    program.erase(program.begin());
  }
  arguments.resize(end);
  return program;
}

int dispatch(std::vector<std::string> arguments) {
  if (!arguments.empty() && arguments.front() == kWorkerCommand) {
    return work({arguments.begin() + 1, arguments.end()});
  }
  CLI::App app("Shares an NVIDIA GPU: each job gets the memory and the time it was promised.",
               "tranche");
  app.set_version_flag("--version", "tranche " TRANCHE_VERSION);
  app.require_subcommand(0, 1);
  RunOptions runOptions;
  BenchOptions benchOptions;
  bool simulateDemo = false;
  const CLI::App* runCommand = addRun(app, runOptions);
  const CLI::App* benchCommand = addBench(app, benchOptions);
  CLI::App* demoCommand =
      app.add_subcommand("demo", "Show the limits at work, asked against delivered");
  demoCommand->add_flag("--simulate", simulateDemo, kSimulateHelp);

  if (!arguments.empty() && arguments.front() == runCommand->get_name()) {
    runOptions.command = takeProgram(*runCommand, arguments);
  }
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail(Printable{error.what()}, "; see tranche --help");
  }
  if (runCommand->parsed()) {
    run(runOptions);
  }
  if (benchCommand->parsed()) {
    return bench(benchOptions);
  }
  if (demoCommand->parsed()) {
    return demo(simulateDemo);
  }
  fmt::print(stderr, "{}", app.help());
  return static_cast<int>(ExitStatus::Refused);
}

int reportFailure(const std::exception& error, ExitStatus status) {
  const auto line = Text<2047>::of("tranche: ", Printable{error.what()}, "\n");
  std::fputs(line.cString(), stderr);
  return static_cast<int>(status);
}

}  // namespace
}  // namespace tranche::cli

int main(int argc, char** argv) {
  using namespace tranche::cli;
  try {
    return dispatch({argv + 1, argv + argc});
  } catch (const Failure& failure) {
    return reportFailure(failure, failure.status());
  } catch (const std::exception& error) {
    return reportFailure(error, ExitStatus::Refused);
  }
}
