#include "state/hami_variables.h"

#include "state/units.h"

namespace tranche {
namespace {

constexpr std::string_view kMemoryVariable = "CUDA_DEVICE_MEMORY_LIMIT";
constexpr std::string_view kComputeVariable = "CUDA_DEVICE_SM_LIMIT";
constexpr std::string_view kPriorityVariable = "CUDA_TASK_PRIORITY";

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

using Amounts = HamiVariables::Amounts;

Result<Amounts> readAmounts(Environment environment, std::string_view suffix,
                            const Amounts& unset) {
  const auto memoryName = Text<63>::of(kMemoryVariable, suffix);
  const Result<uint64_t> memory = parseMemory(variable(memoryName, environment), unset.memory);
  if (!memory) {
    return memory.error().within(memoryName);
  }
  const auto computeName = Text<63>::of(kComputeVariable, suffix);
  const Result<unsigned> ceiling = parseCompute(variable(computeName, environment), unset.percent);
  if (!ceiling) {
    return ceiling.error().within(computeName);
  }
  return Amounts{*memory, *ceiling};
}

}  // namespace

Result<HamiVariables> HamiVariables::read(Environment environment) {
  const Result<Amounts> plain = readAmounts(environment, "", {});
  if (!plain) {
    return plain.error();
  }
  HamiVariables variables;
  variables.others_ = *plain;
  for (size_t index = 0; index < kMaxCards; ++index) {
    const Result<Amounts> amounts = readAmounts(environment, Text<7>::of("_", index), *plain);
    if (!amounts) {
      return amounts.error();
    }
    variables.indexed_[index] = *amounts;
  }
  const std::string_view policy = variable("GPU_CORE_UTILIZATION_POLICY", environment);
  variables.policy_ = equalsIgnoringCase(policy, "force")     ? Policy::Force
                      : equalsIgnoringCase(policy, "disable") ? Policy::Disable
                                                              : Policy::Default;
  if (const std::string_view text = variable(kPriorityVariable, environment); !text.empty()) {
    const Result<int> priority = parsePriority(text);
    if (!priority) {
      return priority.error().within(kPriorityVariable);
    }
    variables.priority_ = *priority;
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

Amounts HamiVariables::amountsOn(std::optional<unsigned> index) const {
  if (index) {
    return *index < kMaxCards ? indexed_[*index] : others_;
  }
  Amounts tightest = others_;
  for (const Amounts& amounts : indexed_) {
    tightest = {std::min(tightest.memory, amounts.memory),
                std::min(tightest.percent, amounts.percent)};
  }
  return tightest;
}

bool HamiVariables::differByCard() const {
  return std::ranges::any_of(indexed_, [this](const Amounts& each) { return each != others_; });
}

Limits HamiVariables::limits(const Amounts& amounts, bool hasAgent) const {
  Limits loosest{.priority = priority_.value_or(kDefaultPriority)};
  if (policy_ == Policy::Disable) {
    loosest.control = Control::Off;
  } else if (amounts.percent < kWholeCard) {
    loosest.share = amounts.percent;
  }
  return tighten(loosest, amounts, hasAgent);
}

Limits HamiVariables::tighten(Limits granted, const Amounts& amounts, bool hasAgent) const {
  granted.memory = std::min(granted.memory, amounts.memory);
  granted.priority = std::max(granted.priority, priority_.value_or(granted.priority));
  if (policy_ == Policy::Disable) {
    return granted;
  }
  granted.share = std::min(granted.share, amounts.percent);
  if (policy_ == Policy::Force || !hasAgent) {
    granted.ceiling = std::min(granted.ceiling, amounts.percent);
  }
  if (policy_ == Policy::Force && granted.share != 0) {
    granted.ceiling = granted.share;
  }
  return granted;
}

}  // namespace tranche
