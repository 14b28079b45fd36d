#include "state/units.h"

#include <optional>

namespace tranche {
namespace {

std::optional<uint64_t> bytesInUnit(std::string_view unit) {
  if (equalsIgnoringCase(unit, "b")) {
    return 1;
  }
  const size_t power = std::string_view("kmgt").find(lowerCase(unit.front()));
  unit.remove_prefix(1);
  for (const std::string_view ending : {"", "i", "b", "ib"}) {
    if (power != std::string_view::npos && equalsIgnoringCase(unit, ending)) {
      return kKiB << (10 * power);
    }
  }
  return std::nullopt;
}

double consumeFraction(std::string_view& text) {
  double fraction = 0;
  for (double place = 1; !text.empty() && text.front() >= '0' && text.front() <= '9';) {
    place /= 10;
    fraction += (text.front() - '0') * place;
    text.remove_prefix(1);
  }
  return fraction;
}

}  // namespace

Result<uint64_t> parseSize(std::string_view text, BareNumber bare) {
  const Error notASize(Quoted{text}, " is not a size; write one like 4Gi, 1.5g or 512Mi");
  std::string_view rest = trimmed(text);
  const std::optional<uint64_t> whole = consumeNumber(rest);
  if (!whole) {
    return notASize;
  }
  const double fraction = consume(rest, ".") ? consumeFraction(rest) : 0;
  rest = trimmed(rest);
  if (rest.empty() && (bare == BareNumber::Refused || *whole < kMiB)) {
    const std::string_view likelyUnit = *whole < 256 ? "Gi" : *whole < kMiB ? "Mi" : "B";
    return Error(Quoted{text}, " has no unit; did you mean ", trimmed(text), likelyUnit, "?");
  }
  const std::optional<uint64_t> unit = rest.empty() ? 1 : bytesInUnit(rest);
  if (!unit) {
    return notASize;
  }
  if (*whole >= kBeyondAnyCard / *unit) {
    return Error(Quoted{text}, " is more memory than any card has");
  }
  const uint64_t bytes =
      *whole * *unit + static_cast<uint64_t>(fraction * static_cast<double>(*unit));
  if (bytes < kMiB) {
    return Error(Quoted{text}, " is under 1Mi; write a size like 4Gi, 1.5g or 512Mi");
  }
  return bytes;
}

Result<unsigned> parsePercent(std::string_view text) {
  std::string_view rest = trimmed(text);
  const uint64_t percent = consumeNumber(rest).value_or(0);
  consume(rest, "%");
  if (!rest.empty() || percent < 1 || percent > 100) {
    return Error(Quoted{text}, " is not a percentage; write a whole number from 1 to 100");
  }
  return static_cast<unsigned>(percent);
}

Result<int> parsePriority(std::string_view text) {
  std::string_view rest = trimmed(text);
  const int sign = consume(rest, "-") ? -1 : 1;
  const std::optional<uint64_t> number = parseNumber(rest);
  if (!number || *number > INT32_MAX) {
    return Error(Quoted{text},
                 " is not a priority; write a whole number: 0 is urgent, 1 the default");
  }
  return sign * static_cast<int>(*number);
}

Text<31> inMiB(uint64_t bytes) {
  return Text<31>::of(bytes / kMiB + (bytes % kMiB == 0 ? 0 : 1), " MiB");
}

}  // namespace tranche
