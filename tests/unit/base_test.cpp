#include <map>

#include "base/flat_map.h"
#include "base/text.h"
#include "support/property.h"

namespace tranche::test {
namespace {

PROPERTY(FlatMap, AgreesWithTheStandardMap) {
  FlatMap<uint64_t> map;
  std::map<uint64_t, uint64_t> model;
  for (uint64_t step = 0; step < 400; ++step) {
    const auto key = pick<uint64_t>(1, 300);
    if (pick(0, 2) == 0) {
      RC_ASSERT(map.take(key).has_value() == (model.erase(key) == 1));
    } else {
      map[key] = model[key] = step;
    }
  }
  std::map<uint64_t, uint64_t> contents;
  map.forEach([&](uint64_t key, uint64_t value) { contents[key] = value; });
  RC_ASSERT(contents == model);
}

TEST(Text, DropsWhatDoesNotFitAndSaysSo) {
  const auto text = Text<5>::of("ab", -123, "c");
  EXPECT_EQ(text.view(), "ab-12");
  EXPECT_TRUE(text.overflowed());
}

TEST(Text, LeavesNothingForATerminalToObey) {
  EXPECT_EQ(Text<63>::of(Quoted{"\033]0;é\n\xc2\x9b"}).view(), "\"\\x1b]0;é\\x0a\xc2\\x9b\"");
}

TEST(Text, RefusesANumberThatOverflows) {
  EXPECT_EQ(parseNumber("18446744073709551615"), UINT64_MAX);
  EXPECT_EQ(parseNumber("18446744073709551616"), std::nullopt);
}

}  // namespace
}  // namespace tranche::test
