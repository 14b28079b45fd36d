#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tranche::metrics {

constexpr const char* kContentType = "text/plain; version=0.0.4; charset=utf-8";

/// A metric's or a label's name since HAMi 2.9, and before. Where it has none, it is left out.
struct Names {
  const char* current = nullptr;
  const char* legacy = nullptr;
};

/// The first two add HAMi's zone label to HAMi's metrics.
enum class Dialect { Current, Legacy, Plain };

std::vector<Dialect> hamiDialects(bool withLegacy);

/// The text of hami_build_info.
std::string buildInfo();

/// Appends families in Prometheus' text format. A family's name decides its type.
class Printer {
 public:
  struct Label {
    Names names;
    std::string value;
  };
  struct Sample {
    std::vector<Label> labels;
    /// With none, there is no sample.
    std::optional<double> value;
  };

  Printer(std::string& output, Dialect dialect) : output_(output), dialect_(dialect) {}

  template <typename Row, typename Function>
  void print(Names names, const char* help, const std::vector<Row>& rows, Function sampleOf) {
    printEach(names, help, rows.size(), [&](size_t row) { return sampleOf(rows[row]); });
  }

 private:
  void printEach(Names names, const char* help, size_t rows,
                 const std::function<Sample(size_t)>& sampleOf);
  const char* pick(Names names) const {
    return dialect_ == Dialect::Legacy ? names.legacy : names.current;
  }

  std::string& output_;
  Dialect dialect_;
};

}  // namespace tranche::metrics
