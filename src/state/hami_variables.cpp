#include "state/hami_variables.h"

#include "state/units.h"

namespace tranche {
namespace {

constexpr std::string_view kMemoryVariable = "CUDA_DEVICE_MEMORY_LIMIT";
constexpr std::string_view kComputeVariable = "CUDA_DEVICE_SM_LIMIT";

/// Takes HAMi's hexadecimal and octal prefixes off the front of `text`, with the number.
std::optional<uint64_t> consumeInteger(std::string_view& text) {
  if (consume(text, "0x") || consume(text, "0X")) {
    return consumeNumber(text, 16);
  }
  return consumeNumber(text, text.starts_with('0') ? 8 : 10);
}

/// Zero, in any unit, means that the variable is not set.
Result<uint64_t> parseMemory(std::string_view text, uint64_t unset) {
  std::string_view unit = trimmed(text);
  if (unit.empty()) {
    return unset;
  }
  const bool hasPrefix = unit.starts_with('0') && unit.find('.') == std::string_view::npos;
  const std::optional<uint64_t> number = hasPrefix ? consumeInteger(unit) : std::nullopt;
  if (!number || unit.find_first_of("0123456789") != std::string_view::npos) {
    return hasPrefix ? Error(Quoted{text}, " is not a size: a leading 0 means octal")
                     : parseSize(text, BareNumber::Bytes);
  }
  if (*number == 0 && (unit.empty() || parseSize(Text<63>::of(kMiB, unit), BareNumber::Bytes))) {
    return unset;
  }
  return parseSize(Text<63>::of(*number, unit), BareNumber::Bytes);
}

Result<unsigned> parseCompute(std::string_view text, unsigned unset) {
  std::string_view rest = trimmed(text);
  const std::optional<uint64_t> percent = rest.empty() ? 0 : consumeInteger(rest);
  if (!percent || !(rest.empty() || rest == "%")) {
    return Error(Quoted{text}, " is not a percentage; write a whole number from 0 to 100");
  }
  return *percent == 0 ? unset : static_cast<unsigned>(std::min<uint64_t>(*percent, kWholeCard));
}

Result<Limits> readLimits(Environment environment, std::string_view suffix, const Limits& unset) {
  const auto memoryName = Text<63>::of(kMemoryVariable, suffix);
  const Result<uint64_t> memory = parseMemory(variable(memoryName, environment), unset.memory);
  if (!memory) {
    return memory.error().within(memoryName);
  }
  const auto computeName = Text<63>::of(kComputeVariable, suffix);
  const Result<unsigned> ceiling = parseCompute(variable(computeName, environment), unset.ceiling);
  if (!ceiling) {
    return ceiling.error().within(computeName);
  }
  const bool isDisabled =
      equalsIgnoringCase(variable("GPU_CORE_UTILIZATION_POLICY", environment), "disable");
  return Limits{*memory, isDisabled ? kWholeCard : *ceiling};
}

}  // namespace

Result<HamiVariables> HamiVariables::read(Environment environment) {
  const Result<Limits> plain = readLimits(environment, "", Limits{});
  if (!plain) {
    return plain.error();
  }
  HamiVariables variables;
  variables.others_ = *plain;
  for (size_t index = 0; index < kMaxCards; ++index) {
    const Result<Limits> limits = readLimits(environment, Text<7>::of("_", index), *plain);
    if (!limits) {
      return limits.error();
    }
    variables.indexed_[index] = *limits;
  }
  return variables;
}

bool HamiVariables::arePresent(Environment environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    std::string_view entry = *environment;
    if (consume(entry, kMemoryVariable) || consume(entry, kComputeVariable)) {
      nextField(entry, '=');
      if (!entry.empty()) {
        return true;
      }
    }
  }
  return false;
}

Limits HamiVariables::limitsOn(std::optional<unsigned> index) const {
  if (index) {
    return *index < kMaxCards ? indexed_[*index] : others_;
  }
  Limits tightest = others_;
  for (const Limits& limits : indexed_) {
    tightest = tightest.tightenedBy(limits);
  }
  return tightest;
}

bool HamiVariables::differByCard() const {
  return std::ranges::any_of(indexed_, [this](const Limits& limits) { return limits != others_; });
}

}  // namespace tranche
