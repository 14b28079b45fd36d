#include "kube/quantity.h"

#include <optional>

namespace tranche::kube {
namespace {

__extension__ using Wide = unsigned __int128;

/// Leaves room to shift a number of 19 digits by Ei.
constexpr int kMostDigits = 19;
constexpr uint64_t kLargestExponent = 1000;

struct Scale {
  int ofTen = 0;
  int ofTwo = 0;
};

std::optional<Scale> scaleOf(std::string_view suffix) {
  constexpr std::string_view kDecimal = "num kMGTPE";
  constexpr std::string_view kBinary = "KMGTPE";
  if (suffix.empty()) {
    return Scale{};
  }
  if (const size_t step = kDecimal.find(suffix[0]);
      suffix.size() == 1 && suffix != " " && step != std::string_view::npos) {
    return Scale{.ofTen = 3 * static_cast<int>(step) - 9};
  }
  if (const size_t step = kBinary.find(suffix[0]);
      suffix.substr(1) == "i" && step != std::string_view::npos) {
    return Scale{.ofTwo = 10 * static_cast<int>(step) + 10};
  }
  if (!consume(suffix, "e") && !consume(suffix, "E")) {
    return std::nullopt;
  }
  const bool isNegative = !consume(suffix, "+") && consume(suffix, "-");
  const std::optional<uint64_t> exponent = parseNumber(suffix);
  if (!exponent) {
    return std::nullopt;
  }
  return Scale{.ofTen =
                   static_cast<int>(std::min(*exponent, kLargestExponent)) * (isNegative ? -1 : 1)};
}

/// The value times a power of ten, rounded up, and whether that was exact.
std::pair<int64_t, bool> scaled(Wide value, int ofTen) {
  bool isExact = true;
  for (; ofTen > 0 && value < Quantity::kLargest; --ofTen) {
    value *= 10;
  }
  for (; ofTen < 0 && value > 0; ++ofTen) {
    isExact = isExact && value % 10 == 0;
    value /= 10;
  }
  return {static_cast<int64_t>(std::min<Wide>(value + (isExact ? 0 : 1), Quantity::kLargest)),
          isExact};
}

}  // namespace

Result<Quantity> parseQuantity(std::string_view text) {
  constexpr size_t kLongest = 64;
  std::string_view rest = text;
  const int sign = !consume(rest, "+") && consume(rest, "-") ? -1 : 1;
  Wide digits = 0;
  int significant = 0;
  int ofTen = 0;
  bool hasDigit = false;
  bool hasLostDigits = false;
  for (bool isAfterPoint = false; !rest.empty(); rest.remove_prefix(1)) {
    if (rest[0] == '.' && !isAfterPoint) {
      isAfterPoint = true;
      continue;
    }
    if (rest[0] < '0' || rest[0] > '9') {
      break;
    }
    hasDigit = true;
    if (significant < kMostDigits) {
      digits = digits * 10 + (rest[0] - '0');
      significant += digits > 0 ? 1 : 0;
    } else {
      hasLostDigits = hasLostDigits || rest[0] != '0';
      ++ofTen;
    }
    ofTen -= isAfterPoint ? 1 : 0;
  }
  const std::optional<Scale> scale = scaleOf(rest);
  if (!hasDigit || !scale || text.size() > kLongest) {
    return Error(Quoted{text}, " is not a Kubernetes quantity");
  }
  const Wide value = (digits + (hasLostDigits ? 1 : 0)) << scale->ofTwo;
  const auto [units, isWhole] = scaled(value, ofTen + scale->ofTen);
  return Quantity{sign * units, sign * scaled(value, ofTen + scale->ofTen + 3).first, isWhole};
}

}  // namespace tranche::kube
