#include "replay/table.h"

#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <functional>
#include <memory>

#include "state/units.h"
#include "util/failure.h"
#include "util/lists.h"

namespace tranche::replay {
namespace {

constexpr size_t kLargestFile = 256 * kMiB;
constexpr size_t kMostColumns = 16384;
constexpr int kMostTitleRows = 20;

std::string readText(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string text;
  std::array<char, 65536> block{};
  while (const size_t length = file ? std::fread(block.data(), 1, block.size(), file.get()) : 0) {
    const std::string_view part(block.data(), length);
    text += part;
    if (part.find('\0') != std::string_view::npos) {
      fail(path, ", line 1: this is UTF-16, or not text; save it as CSV in UTF-8");
    }
    if (text.size() > kLargestFile) {
      fail(path, " is larger than ", inMiB(kLargestFile));
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw Failure(Error::fromErrno("cannot read ", path));
  }
  return text;
}

class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {
    consume(rest_, "\xef\xbb\xbf");
  }

  /// Skips rows with nothing in them. Empty at the end, or at a problem.
  std::optional<Table::Row> next() {
    while (!rest_.empty()) {
      Table::Row row{line_, {}};
      do {
        row.cells.push_back(cell());
        if (row.cells.size() > kMostColumns) {
          problem_ = "it has too many columns";
        }
      } while (problem_.empty() && consume(rest_, {&separator_, 1}));
      if (!problem_.empty()) {
        line_ = row.line;
        return std::nullopt;
      }
      consume(rest_, "\r");
      consume(rest_, "\n");
      ++line_;
      if (!std::ranges::all_of(row.cells, &std::string::empty)) {
        return row;
      }
    }
    return std::nullopt;
  }

  size_t line() const { return line_; }
  std::string_view problem() const { return problem_; }

 private:
  std::string cell() {
    while (consume(rest_, " ")) {
    }
    std::string text;
    for (bool isFirst = true; consume(rest_, "\""); isFirst = false) {
      if (rest_.find('"') == std::string_view::npos) {
        problem_ = "a quote is never closed";
      }
      const std::string_view part = nextField(rest_, '"');
      line_ += std::ranges::count(part, '\n');
      text.append(isFirst ? "" : "\"").append(part);
    }
    const std::array<char, 3> ends{separator_, '\r', '\n'};
    const std::string_view bare = rest_.substr(0, rest_.find_first_of({ends.data(), ends.size()}));
    rest_.remove_prefix(bare.size());
    return std::string(trimmed(text.append(bare)));
  }

  std::string_view rest_;
  char separator_;
  size_t line_ = 1;
  std::string_view problem_;
};

std::vector<std::string> asColumns(std::vector<std::string> cells) {
  for (std::string& cell : cells) {
    std::ranges::transform(cell, cell.begin(),
                           [](char letter) { return letter == ' ' ? '_' : lowerCase(letter); });
  }
  return cells;
}

struct Header {
  /// Stands at the row after it.
  RowReader reader;
  Table::Row row{1, {}};
  ptrdiff_t matches = 0;
};

/// Of the first rows, read with each separator, the one with the most of `required`.
Header findHeader(std::string_view text, const std::vector<std::string_view>& required) {
  Header best{RowReader(text, ',')};
  for (const char separator : {',', ';', '\t'}) {
    RowReader reader(text, separator);
    for (int i = 0; i <= kMostTitleRows; ++i) {
      std::optional<Table::Row> row = reader.next();
      if (!row) {
        break;
      }
      row->cells = asColumns(std::move(row->cells));
      const ptrdiff_t matches = std::ranges::count_if(
          required, [&](std::string_view column) { return contains(row->cells, column); });
      if (matches > best.matches) {
        best = {reader, *row, matches};
      }
    }
  }
  return best;
}

/// Removes .0 and ,00, which cannot be groups of thousands.
std::string_view withoutZeroDecimals(std::string_view number) {
  for (const std::string_view zeros : {".0", ",0", ".00", ",00"}) {
    if (number.ends_with(zeros)) {
      return number.substr(0, number.size() - zeros.size());
    }
  }
  return number;
}

}  // namespace

Table::Table(const std::string& path, const std::vector<std::string_view>& required) : path_(path) {
  const std::string text = readText(path);
  Header header = findHeader(text, required);
  columns_ = header.row.cells;
  for (const std::string_view column : required) {
    if (const auto found = std::ranges::count(columns_, column); found != 1) {
      refuse(header.row,
             fmt::format("{} column {}; the header needs {}", found == 0 ? "no" : "a second",
                         column, fmt::join(required, ", ")));
    }
  }
  while (std::optional<Row> row = header.reader.next()) {
    const auto beyond =
        row->cells.begin() + static_cast<ptrdiff_t>(std::min(columns_.size(), row->cells.size()));
    if (!std::all_of(beyond, row->cells.end(), std::mem_fn(&std::string::empty))) {
      refuse(*row,
             fmt::format("{} cells under a header of {}", row->cells.size(), columns_.size()));
    }
    rows_.push_back(std::move(*row));
  }
  if (!header.reader.problem().empty()) {
    refuse({header.reader.line(), {}}, header.reader.problem());
  }
  if (rows_.empty()) {
    refuse(header.row, "no rows follow the header");
  }
}

std::string_view Table::text(const Row& row, std::string_view column) const {
  const auto index = static_cast<size_t>(std::ranges::find(columns_, column) - columns_.begin());
  return index < std::min(columns_.size(), row.cells.size()) ? row.cells[index]
                                                             : std::string_view();
}

int64_t Table::number(const Row& row, std::string_view column, int64_t most) const {
  const std::string_view cell = text(row, column);
  const std::optional<uint64_t> number = parseNumber(withoutZeroDecimals(cell));
  if (!number || *number > static_cast<uint64_t>(most)) {
    refuse(row, Error(column, " is ", Quoted{cell}, "; write a whole number from 0 to ", most,
                      ", with no separators")
                    .message());
  }
  return static_cast<int64_t>(*number);
}

void Table::refuse(const Row& row, std::string_view cause) const {
  fail(path_, ", line ", row.line, ": ", cause);
}

std::string asCell(std::string_view text) {
  if (text.find_first_of(",\"\r\n") == std::string_view::npos) {
    return std::string(text);
  }
  std::string cell = "\"";
  for (const char letter : text) {
    cell.append(letter == '"' ? 2 : 1, letter);
  }
  return cell + '"';
}

}  // namespace tranche::replay
