// Runs a test for each case on `host`, and again on the GPU where there is one.
#pragma once

#include <gtest/gtest.h>

#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {

enum class Place { Host, Gpu };

inline void PrintTo(Place place, std::ostream* stream) { *stream << (place == Place::Host ? "host" : "GPU"); }

class OnEachDevice : public testing::TestWithParam<std::tuple<Place, Case>> {
 protected:
  void SetUp() override {
    static runtime::Device* const host = runtime::open_host().release();
    if (on_gpu() && !gpu_bench()) GTEST_SKIP() << "no GPU";
    bench = on_gpu() ? *gpu_bench() : Bench{Target::parse("host"), host};
  }

  static bool on_gpu() { return std::get<Place>(GetParam()) == Place::Gpu; }
  static const Case& example() { return std::get<Case>(GetParam()); }

  Bench bench;
};

#define INSTANTIATE_ON(place, suite, cases)                                                                         \
  INSTANTIATE_TEST_SUITE_P(place, suite, testing::Combine(testing::Values(Place::place), testing::ValuesIn(cases)), \
                           [](const auto& info) { return std::get<Case>(info.param).name; })

#define INSTANTIATE_ON_EACH_DEVICE(suite, cases) \
  INSTANTIATE_ON(Host, suite, cases);            \
  INSTANTIATE_ON(Gpu, suite, cases)

}  // namespace tilewright::test_support
