// The forms in which limits are written: sizes, grants and HAMi's variables.

#include <gmock/gmock.h>

#include "state/grant.h"
#include "state/hami_variables.h"
#include "state/units.h"
#include "support/property.h"

namespace tranche::test {
namespace {

TEST(Size, IsReadInPowersOf1024) {
  const std::map<std::string, uint64_t> sizes{{"4Gi", 4 * kGiB},     {"4gb", 4 * kGiB},
                                              {" 4 GiB ", 4 * kGiB}, {"1.5g", 1536 * kMiB},
                                              {"2048k", 2 * kMiB},   {"1048576B", kMiB}};
  for (const auto& [text, bytes] : sizes) {
    const Result<uint64_t> size = parseSize(text, BareNumber::Refused);
    ASSERT_TRUE(size) << text;
    EXPECT_EQ(*size, bytes);
  }
}

TEST(Size, IsNeverGuessed) {
  for (const char* text : {"", "4", "3k", "g", "-1g", "4x", "4gg", "1e9", "1,5g", "0g", "99999999t",
                           "99999999999999999999999g", "４g"}) {
    EXPECT_FALSE(parseSize(text, BareNumber::Bytes)) << text;
  }
}

PROPERTY(Size, IsRefusedOrPlausibleWhateverTheText) {
  const auto text =
      *rc::gen::container<std::string>(rc::gen::elementOf(std::string("0129.gGmiB %-")));
  const Result<uint64_t> size = parseSize(text.substr(0, 6), BareNumber::Bytes);
  RC_ASSERT((!size || (*size >= kMiB && *size < kBeyondAnyCard)));
}

Grant someGrant() {
  Grant grant;
  grant.name = decltype(grant.name)::of("job");
  grant.ledger = Path::of("/some place/ledger");
  for (int cards = pick(1, 16); cards > 0; --cards) {
    CardGrant card;
    card.id.bytes = {static_cast<uint8_t>(cards), pick<uint8_t>(0, 254)};
    card.limits.memory = pick(0, 1) == 0 ? kNoCap : pick(kMiB, 200 * kGiB);
    card.limits.ceiling = pick(1U, 100U);
    card.limits.share = pick(0U, card.limits.ceiling);
    card.limits.priority = pick(-5, 5);
    RC_ASSERT(static_cast<bool>(grant.addCard(card)));
  }
  return grant;
}

PROPERTY(Grant, IsReadAsItWasWritten) {
  const Grant grant = someGrant();
  const Result<Grant> read = Grant::parse(grant.text());
  RC_ASSERT(static_cast<bool>(read));
  RC_ASSERT(read->text().view() == grant.text().view());
  RC_ASSERT(*read->limitsOn(grant.cards().back().id) == grant.cards().back().limits);
}

PROPERTY(Grant, IsRefusedWhereverItIsCut) {
  const GrantText text = someGrant().text();
  RC_ASSERT(!Grant::parse(text.view().substr(0, pick<size_t>(0, text.view().size() - 2))));
}

TEST(Grant, MayHaveLinesAndKeysFromALaterRelease) {
  const Result<Grant> grant = Grant::parse(
      "tranche-grant 1\nledger /l\nmood good\n"
      "card GPU-00000000-0000-0000-0000-000000000001 memory=1048576 colour=red ceiling=30\nend\n");
  ASSERT_TRUE(grant);
  EXPECT_EQ(grant->cards().front().limits, (Limits{kMiB, 30, 30}));
}

Result<HamiVariables> readVariables(std::vector<const char*> entries) {
  entries.push_back(nullptr);
  return HamiVariables::read(entries.data());
}

TEST(HamiVariables, AreReadAsHamiReadsThem) {
  const std::map<std::string, uint64_t> sizes{{"3000m", 3000 * kMiB}, {"0x10G", 16 * kGiB},
                                              {"010g", 8 * kGiB},     {"1073741824", kGiB},
                                              {"0", kNoCap},          {"0m", kNoCap}};
  for (const auto& [text, bytes] : sizes) {
    const auto variables = readVariables({("CUDA_DEVICE_MEMORY_LIMIT=" + text).c_str()});
    ASSERT_TRUE(variables) << text;
    EXPECT_EQ(variables->amountsOn(0).memory, bytes) << text;
  }
}

TEST(HamiVariables, PreferTheIndexedName) {
  const auto variables = readVariables({"CUDA_DEVICE_SM_LIMIT=40", "CUDA_DEVICE_SM_LIMIT_1=20",
                                        "CUDA_DEVICE_SM_LIMIT_2=0", "CUDA_DEVICE_SM_LIMIT_3=250"});
  EXPECT_EQ(variables->amountsOn(1).percent, 20);
  EXPECT_EQ(variables->amountsOn(2).percent, 40);
  EXPECT_EQ(variables->amountsOn(3).percent, 100);
  EXPECT_EQ(variables->amountsOn(std::nullopt).percent, 20);
}

Limits limitsUnder(const char* policy, bool hasAgent, const std::optional<Limits>& granted = {}) {
  const auto variables = readVariables({"CUDA_DEVICE_SM_LIMIT=40", "CUDA_TASK_PRIORITY=0", policy});
  return granted ? variables->tighten(*granted, variables->amountsOn(0), hasAgent)
                 : variables->limits(variables->amountsOn(0), hasAgent);
}

constexpr const char* kDefault = "GPU_CORE_UTILIZATION_POLICY=default";
constexpr const char* kForce = "GPU_CORE_UTILIZATION_POLICY=FORCE";
constexpr const char* kDisable = "GPU_CORE_UTILIZATION_POLICY=disable";

TEST(HamiVariables, FollowHamisPolicies) {
  EXPECT_EQ(limitsUnder(kDefault, false), (Limits{kNoCap, 40, 40, 0}));
  EXPECT_EQ(limitsUnder(kDefault, true), (Limits{kNoCap, 100, 40, 0}));
  EXPECT_EQ(limitsUnder(kForce, true), (Limits{kNoCap, 40, 40, 0}));
  EXPECT_EQ(limitsUnder(kDisable, false), (Limits{kNoCap, 100, 0, 0, Control::Off}));
  EXPECT_EQ(limitsUnder(kForce, true, Limits{kGiB, 100, 30}), (Limits{kGiB, 30, 30}));
  EXPECT_FALSE(readVariables({"CUDA_TASK_PRIORITY=high"}));
}

PROPERTY(HamiVariables, NeverLoosenAGrant) {
  const Limits granted = someGrant().cards().front().limits;
  const Limits limits =
      limitsUnder(*rc::gen::element(kDefault, kForce, kDisable), pick(0, 1) == 0, granted);
  RC_ASSERT(limits.memory <= granted.memory);
  RC_ASSERT(limits.ceiling <= granted.ceiling);
  RC_ASSERT(limits.share <= std::min(granted.share, limits.ceiling));
  RC_ASSERT(limits.priority >= granted.priority);
  RC_ASSERT(limits.control == granted.control);
}

}  // namespace
}  // namespace tranche::test
