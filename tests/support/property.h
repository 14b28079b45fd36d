#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace tranche::test {

/// A value from `low` to `high`, both included, whatever RapidCheck's size.
template <typename T>
T pick(T low, T high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<T>(low, high + 1));
}

}  // namespace tranche::test

/// A test whose body holds for generated values. tests/CMakeLists.txt sets the seed.
#define PROPERTY(suite, name)                   \
  void holds##suite##name();                    \
  TEST(suite, name) {                           \
    EXPECT_TRUE(rc::check(holds##suite##name)); \
  }                                             \
  void holds##suite##name()
