// libFuzzer's entry: every parser of text that a pod's or a node's author controls.
#include <cstdlib>

#include "kube/formats.h"
#include "kube/quantity.h"
#include "kube/sizes.h"
#include "placement/policy.h"

namespace tranche::test {
namespace {

void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

void parseAsEverything(std::string_view text) {
  if (const auto quantity = kube::parseQuantity(text)) {
    const int64_t units = std::abs(quantity->units);
    const int64_t thousandths = std::abs(quantity->thousandths);
    require(units <= kube::Quantity::kLargest);
    require(thousandths == kube::Quantity::kLargest || (thousandths + 999) / 1000 == units);
  }
  if (const auto cards = kube::parseRegister(text)) {
    const auto again = kube::parseRegister(kube::formatRegister(*cards));
    require(again && std::ranges::equal(*again, *cards, {}, &kube::RegisteredCard::capacity,
                                        &kube::RegisteredCard::capacity));
  }
  const placement::Booking booking = kube::parseBooking(text).booking;
  const kube::ParsedBooking again = kube::parseBooking(kube::formatBooking(booking));
  require(again.damage.empty() && again.booking == booking);

  std::vector<kube::RegisteredCard> pair(2);
  pair[0].uuid = "a";
  pair[1].uuid = "b";
  if (const auto links = kube::parseLinks(text, pair)) {
    const std::vector<int>& scores = links->scores;
    require(scores.size() == 4 && scores[1] == scores[2] && scores[1] >= 0);
  }
  if (const auto weights = placement::parseWeights(text)) {
    require(weights->slots + weights->cores + weights->memory > 0);
  }
  const kube::Sizes sizes = kube::parseSizes(text);
  require(kube::parseSizes(kube::formatSizes(sizes)) == sizes);
  const kube::ResizeRequest resize = kube::parseResize(text);
  require(resize.flaw.empty() == (resize.size != kube::Size{}));
  require(!placement::cardPolicyAsHami(text).order.empty());
}

}  // namespace
}  // namespace tranche::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  tranche::test::parseAsEverything({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
