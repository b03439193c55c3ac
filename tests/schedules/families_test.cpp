// Without a GPU: every case runs on the host, and its GPU code assembles and runs in the emulator.
#include "tests/emulator/emulator.h"
#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {
namespace {

// It serves until the next call.
Bench emulated(const std::string& name) {
  static std::optional<emulator::Emulator> device;
  const Target target = Target::parse(name);
  device.emplace(target, setting("TILEWRIGHT_TEST_RESIDENT_CLUSTERS", 3));
  return {target, &*device, std::bind_front(&emulator::Emulator::compile, &*device), true};
}

class Schedules : public testing::TestWithParam<Case> {};

TEST_P(Schedules, MatchTheReferenceOnTheHost) {
  check_case(GetParam(), {Target::parse("host"), runtime::open_host().get()}, setting("TILEWRIGHT_TEST_CONFIGS", 4));
}

TEST_P(Schedules, MatchTheReferenceOnEmulatedHopper) {
  check_case(GetParam(), emulated("sm_90a"), setting("TILEWRIGHT_TEST_CONFIGS", 2));
}
TEST_P(Schedules, MatchTheReferenceOnEmulatedAmpere) { check_case(GetParam(), emulated("sm_80"), 1); }

INSTANTIATE_TEST_SUITE_P(General, Schedules, testing::ValuesIn(general_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, Schedules, testing::ValuesIn(product_cases()), testing::PrintToStringParamName());

// Each test takes this many seeds, so that a failure names a short run.
constexpr int kSeedsInTest = 10;

class RandomOperators : public testing::TestWithParam<int> {};

TEST_P(RandomOperators, MatchTheReferenceOnTheHost) {
  const auto host = runtime::open_host();
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, {Target::parse("host"), host.get()});
}

TEST_P(RandomOperators, MatchTheReferenceOnEmulatedHopper) {
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, emulated("sm_90a"));
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomOperators, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 100), kSeedsInTest),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
