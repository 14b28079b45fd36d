#include "bench/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/measures.h"
#include "bench/sharing.h"
#include "bench/side_by_side.h"
#include "util/failure.h"
#include "util/installation.h"

namespace tranche::bench {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

struct Outcome {
  /// met, missed, failed or skipped.
  std::string verdict;
  std::optional<double> value;
  std::string detail;
  std::optional<double> bare{};
};

Outcome take(const Measure& measure) {
  try {
    const std::optional<Figure> figure = measure.take();
    if (!figure) {
      return {"skipped", std::nullopt, "this driver, host or limiter has no such thing"};
    }
    const bool isMet = figure->value >= measure.lowest.value_or(figure->value) &&
                       figure->value <= measure.highest.value_or(figure->value);
    return {isMet ? "met" : "missed", figure->value, figure->detail, figure->bare};
  } catch (const Failure& failure) {
    return {"failed", std::nullopt, failure.what()};
  }
}

std::string targetOf(const Measure& measure) {
  if (measure.lowest && measure.highest) {
    return fmt::format("{:.5g} to {:.5g}", *measure.lowest, *measure.highest);
  }
  return measure.lowest ? fmt::format("{:g} or more", *measure.lowest)
                        : fmt::format("{:g} at most", *measure.highest);
}

Json orNull(const std::optional<double>& number) {
  return number ? Json(*number) : Json(nullptr);
}

std::string orDash(const std::optional<double>& number) {
  return number ? fmt::format("{:.2f}", *number) : "-";
}

void printRow(std::string_view name, std::string_view value, std::string_view bare,
              std::string_view unit, std::string_view target, std::string_view verdict,
              std::string_view detail) {
  const std::string row = fmt::format("{:<29}{:>9}{:>8} {:<11}{:<16}{:<8}{}", name, value, bare,
                                      unit, target, verdict, detail);
  fmt::print("{}\n", trimmed(row));
  std::fflush(stdout);
}

std::vector<Measure> select(const std::vector<Measure>& all,
                            const std::vector<std::string>& prefixes) {
  for (const std::string& prefix : prefixes) {
    if (std::ranges::none_of(all,
                             [&](const Measure& one) { return one.name.starts_with(prefix); })) {
      fail("--only: no measure starts with ", Quoted{prefix},
           "; the groups are share, pause, light, memory, cost, start, together, beside, "
           "burst and control");
    }
  }
  std::vector<Measure> chosen;
  std::ranges::copy_if(all, std::back_inserter(chosen), [&](const Measure& measure) {
    return prefixes.empty() || std::ranges::any_of(prefixes, [&](const std::string& prefix) {
             return measure.name.starts_with(prefix);
           });
  });
  return chosen;
}

/// The loader only warns of a preload that it cannot open, and we would measure a bare run.
void requirePreloadable(const fs::path& library, const Setting& setting) {
  Child probe({"cat", "/proc/self/maps"}, setting.variables);
  probe.finish(30s);
  if (probe.unread().find(library.native()) == std::string::npos) {
    fail("--library: ", Quoted{library.native()},
         " cannot be preloaded: ", Quoted{trimmed(probe.errors())});
  }
}

void warnIfInUse(const Lab& lab) {
  if (const size_t count = lab.inventory().processes(lab.card()).size(); count > 0) {
    fmt::print(stderr,
               "tranche: the figures hold only on an idle card, and this one is in use by {} {}\n",
               count, count == 1 ? "process" : "processes");
  }
}

}  // namespace

int run(const BenchOptions& options) {
  const fs::path given =
      options.library ? fs::path(*options.library) : libraryFolder() / kLimiterName;
  if (!fs::is_regular_file(given)) {
    fail("--library: there is no file ", Quoted{given.native()});
  }
  const fs::path library = fs::canonical(given);
  Lab lab(options.simulate ? Hardware::Simulated : Hardware::Real, options.card);
  const fs::path preload = lab.linkTo(library);
  requirePreloadable(library, lab.underLibrary(preload, lab.card().totalBytes, 0));
  const auto duration = std::chrono::duration_cast<Nanos>(options.seconds * 1s);
  std::vector<Measure> all = allMeasures(lab, preload, duration);
  // Turns come round more slowly with several tenants.
  std::ranges::copy(sharingMeasures(lab, preload, !options.library, 2 * duration),
                    std::back_inserter(all));
  std::ranges::copy(sideBySideMeasures(lab, preload, !options.library, duration),
                    std::back_inserter(all));
  const std::vector<Measure> measures = select(all, options.only);
  warnIfInUse(lab);

  if (!options.json) {
    fmt::print("{} on {}, driver {}\n{}\n", Text<1023>::of(Printable{library.native()}).view(),
               lab.card().name, lab.inventory().driverVersion(),
               lab.isSimulated() ? "These figures are the simulated driver's, not a GPU's.\n" : "");
    printRow("MEASURE", "FIGURE", "BARE", "", "TARGET", "", "");
  }
  Json rows = Json::array();
  size_t met = 0;
  size_t skipped = 0;
  for (const Measure& measure : measures) {
    const Outcome outcome = take(measure);
    met += outcome.verdict == "met" ? 1 : 0;
    skipped += outcome.verdict == "skipped" ? 1 : 0;
    rows.push_back({{"name", measure.name},
                    {"value", orNull(outcome.value)},
                    {"unit", measure.unit},
                    {"lowest", orNull(measure.lowest)},
                    {"highest", orNull(measure.highest)},
                    {"verdict", outcome.verdict},
                    {"detail", outcome.detail},
                    {"bare", orNull(outcome.bare)}});
    if (!options.json) {
      printRow(measure.name, orDash(outcome.value), orDash(outcome.bare), measure.unit,
               targetOf(measure), outcome.verdict, outcome.detail);
    }
  }
  if (options.json) {
    const Json report{{"library", library.native()},
                      {"card", lab.card().name},
                      {"driver", lab.inventory().driverVersion()},
                      {"simulated", lab.isSimulated()},
                      {"seconds", options.seconds},
                      {"measures", rows}};
    fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
  } else {
    fmt::print("\n{} of {} targets met\n", met, measures.size() - skipped);
  }
  return met + skipped == measures.size() ? 0 : 1;
}

}  // namespace tranche::bench
