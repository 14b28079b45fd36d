#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tranche::replay {

/// A CSV file with a header, as programs or spreadsheets save it. Errors are Failures that give
/// the file and the line.
class Table {
 public:
  struct Row {
    size_t line;
    std::vector<std::string> cells;
  };

  /// The header is the first row that has all of `required`; titles above it are skipped.
  Table(const std::string& path, const std::vector<std::string_view>& required);

  const std::vector<Row>& rows() const { return rows_; }

  /// Empty if there is no such column.
  std::string_view text(const Row& row, std::string_view column) const;
  int64_t number(const Row& row, std::string_view column, int64_t most) const;

  [[noreturn]] void refuse(const Row& row, std::string_view cause) const;

 private:
  std::string path_;
  std::vector<std::string> columns_;
  std::vector<Row> rows_;
};

/// Quoted where it must be.
std::string asCell(std::string_view text);

}  // namespace tranche::replay
