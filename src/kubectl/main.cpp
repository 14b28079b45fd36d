#include <CLI/CLI.hpp>

#include "kubectl/doctor.h"
#include "kubectl/explain.h"
#include "kubectl/resize.h"
#include "kubectl/text.h"
#include "kubectl/top.h"
#include "util/completion.h"
#include "util/failure.h"

namespace tranche::kubectl {
namespace {

struct Flags {
  /// Passed on to kubectl.
  Words common;
  std::string space;
  std::string node;
  std::string pod;
  bool json = false;
  ResizeOptions resize;
};

void print(const Flags& flags, const Json& result, std::string (*render)(const Json&)) {
  // In ASCII, since some terminals obey the controls above it.
  fmt::print("{}", flags.json ? result.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n"
                              : render(result));
}

int showTop(const Flags& flags, const Kubectl& kubectl) {
  const Survey survey = orFail(takeSurvey(kubectl, flags.node));
  print(flags, top(survey, fetchUsage(kubectl, survey), flags.space), renderTop);
  return 0;
}

int showExplanation(const Flags& flags, const Kubectl& kubectl) {
  const Json pod = kubectl.pod(flags.pod);
  const auto orNone = [](Result<Json::array_t> list) {
    return list ? std::move(*list) : Json::array_t();
  };
  const std::string ofPod =
      "--field-selector=involvedObject.uid=" + kube::textAt(pod, "metadata", "uid");
  print(flags,
        explain(pod, takeSurvey(kubectl), orNone(kubectl.list({"resourcequotas"})),
                orNone(kubectl.list({"events", ofPod}))),
        renderExplanation);
  return 0;
}

int showResize(const Flags& flags, const Kubectl& kubectl) {
  fmt::print("{}\n", printable(resize(kubectl, flags.resize)));
  return 0;
}

int showFindings(const Flags& flags, const Kubectl& kubectl) {
  const Survey survey = orFail(takeSurvey(kubectl));
  const Json findings = diagnose(survey, runTests(kubectl, survey), flags.node);
  print(flags, findings, renderFindings);
  return std::ranges::any_of(findings, [](const Json& each) { return each["verdict"] == "FAIL"; })
             ? 1
             : 0;
}

void addCommonFlags(CLI::App& command, Flags& flags) {
  for (const std::string name : {"kubeconfig", "context", "as", "namespace"}) {
    const auto pass = [&flags, name](const std::string& value) {
      flags.common.push_back(fmt::format("--{}={}", name, value));
      flags.space = name == "namespace" ? value : flags.space;
    };
    command
        .add_option_function<std::string>((name == "namespace" ? "-n,--" : "--") + name, pass,
                                          "As for kubectl")
        ->type_name(name == "kubeconfig" ? "FILE" : "NAME");
  }
}

void addResizeFlags(CLI::App& command, ResizeOptions& options) {
  const auto addText = [&](const char* flag, std::optional<std::string>& value, const char* help) {
    return command.add_option_function<std::string>(
        flag, [&value](const std::string& text) { value = text; }, help);
  };
  command.add_option("pod", options.pod, "A running pod")->required();
  command.add_option("-c,--container", options.container, "Needed if several have a GPU")
      ->type_name("NAME");
  addText("--memory", options.memory, "The cap on each card, such as 4Gi")->type_name("SIZE");
  addText("--compute", options.compute, "Percent of each card's time")->type_name("N");
  command.add_option("--timeout", options.timeout, "Seconds to wait for it (default: 30)")
      ->type_name("N")
      ->check(CLI::Range(1, 3600));
}

int dispatch(Words arguments) {
  CLI::App app("Shows and changes how pods share GPUs under tranche.", "kubectl tranche");
  app.set_version_flag("--version", "kubectl-tranche " TRANCHE_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Example:\n  kubectl tranche top");
  Flags flags;
  int status = 1;
  const auto add = [&](const char* name, const char* help, const char* example,
                       int (*act)(const Flags&, const Kubectl&)) {
    CLI::App* command = app.add_subcommand(name, help)->callback([&flags, &status, act] {
      status = act(flags, Kubectl(flags.common));
    });
    command->footer(fmt::format("Example:\n  kubectl tranche {} {}", name, example));
    addCommonFlags(*command, flags);
    if (act != showResize) {
      command->add_flag("--json", flags.json, "Print JSON");
    }
    return command;
  };
  add("top", "Cards and pods: booked against used", "--node gpu-1", showTop)
      ->add_option("--node", flags.node, "Only this node")
      ->type_name("NAME");
  add("explain", "Why a pod is where it is, or what each card lacks", "train-0 -n research",
      showExplanation)
      ->add_option("pod", flags.pod, "The pod")
      ->required();
  addResizeFlags(*add("resize", "Change a running container's limits, with no restart",
                      "train-0 --memory 8Gi --compute 50", showResize),
                 flags.resize);
  add("doctor", "Find what would go wrong, before it does", "--node gpu-1", showFindings)
      ->add_option("--node", flags.node, "Also check this node as if it had our agent")
      ->type_name("NAME");

  if (!arguments.empty() && arguments.front() == kCompleteCommand) {
    return complete(app, std::span(arguments).subspan(1));
  }
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail(error.what(), "; see kubectl tranche --help");
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
  }
  return status;
}

}  // namespace
}  // namespace tranche::kubectl

int main(int argc, char** argv) {
  using namespace tranche;
  try {
    return kubectl::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fputs(Text<2047>::of("kubectl tranche: ", Printable{error.what()}, "\n").cString(),
               stderr);
    return 1;
  }
}
