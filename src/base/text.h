#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace tranche {

struct Hex {
  uint64_t value;
  int digits = 16;
};

/// Text from outside, with nothing left in it that a terminal would obey.
struct Printable {
  std::string_view text;
};

/// The same in quotes, and cut short.
struct Quoted {
  std::string_view text;
};

/// A string of bounded size, built from parts. What does not fit is dropped.
template <size_t Capacity>
class Text {
 public:
  constexpr Text() = default;

  template <typename... Parts>
  static Text of(const Parts&... parts) {
    Text text;
    text.add(parts...);
    return text;
  }

  template <typename... Parts>
  Text& add(const Parts&... parts) {
    (append(parts), ...);
    return *this;
  }

  std::string_view view() const { return {bytes_.data(), size_}; }
  operator std::string_view() const { return view(); }
  const char* cString() const { return bytes_.data(); }
  bool empty() const { return size_ == 0; }
  bool overflowed() const { return overflowed_; }

 private:
  void append(char byte) {
    if (size_ == Capacity) {
      overflowed_ = true;
    } else {
      bytes_[size_++] = byte;
    }
  }

  void append(std::string_view part) {
    for (const char byte : part) {
      append(byte);
    }
  }

  template <std::integral Integer>
  void append(Integer number) {
    auto magnitude = static_cast<uint64_t>(number);
    if (std::cmp_less(number, 0)) {
      append('-');
      magnitude = -magnitude;
    }
    std::array<char, 20> digits{};
    size_t first = digits.size();
    do {
      digits[--first] = static_cast<char>('0' + magnitude % 10);
      magnitude /= 10;
    } while (magnitude != 0);
    append(std::string_view(&digits[first], digits.size() - first));
  }

  void append(Hex hex) {
    for (int digit = hex.digits - 1; digit >= 0; --digit) {
      append("0123456789abcdef"[(hex.value >> (4 * digit)) % 16]);
    }
  }

  void append(Printable printable) {
    unsigned char previous = 0;
    for (const char letter : printable.text) {
      const auto byte = static_cast<unsigned char>(letter);
      const bool isWideControl = previous == 0xc2 && byte < 0xa0;
      if (byte < ' ' || byte == 0x7f || isWideControl) {
        add("\\x", Hex{byte, 2});
      } else {
        append(letter);
      }
      previous = byte;
    }
  }

  void append(Quoted quoted) {
    constexpr size_t kLongest = 200;
    const std::string_view shown(quoted.text.data(), std::min(quoted.text.size(), kLongest));
    add('"', Printable{shown}, shown.size() < quoted.text.size() ? "...\"" : "\"");
  }

  std::array<char, Capacity + 1> bytes_{};
  size_t size_ = 0;
  bool overflowed_ = false;
};

using Path = Text<1023>;

/// Removes `prefix` from the front of `text`, if it is there.
constexpr bool consume(std::string_view& text, std::string_view prefix) {
  if (text.size() < prefix.size() || std::string_view(text.data(), prefix.size()) != prefix) {
    return false;
  }
  text.remove_prefix(prefix.size());
  return true;
}

/// Removes and returns what comes before the first `separator`, and drops the separator.
constexpr std::string_view nextField(std::string_view& text, char separator) {
  const size_t length = std::min(text.find(separator), text.size());
  const std::string_view field(text.data(), length);
  text.remove_prefix(std::min(length + 1, text.size()));
  return field;
}

constexpr char lowerCase(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

constexpr bool equalsIgnoringCase(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, lowerCase, lowerCase);
}

constexpr std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(kBlanks) + 1));
  return text;
}

/// Removes a run of digits from the front of `text`. Empty if there is none or it overflows.
constexpr std::optional<uint64_t> consumeNumber(std::string_view& text, unsigned base = 10) {
  const std::string_view digits("0123456789abcdef", base);
  std::optional<uint64_t> number;
  for (; !text.empty(); text.remove_prefix(1)) {
    const size_t digit = digits.find(lowerCase(text.front()));
    if (digit == std::string_view::npos) {
      break;
    }
    if (number.value_or(0) > (UINT64_MAX - digit) / base) {
      return std::nullopt;
    }
    number = number.value_or(0) * base + digit;
  }
  return number;
}

constexpr std::optional<uint64_t> parseNumber(std::string_view text, unsigned base = 10) {
  const std::optional<uint64_t> number = consumeNumber(text, base);
  return text.empty() ? number : std::nullopt;
}

}  // namespace tranche
