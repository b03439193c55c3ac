#include "tuner/measure/fixture_cache.h"

#include <gtest/gtest.h>
#include <malloc.h>

#include "tests/tuner/support/scripted.h"
#include "tuner/measure/devices.h"

namespace tilewright::test {
namespace {

TEST(FixtureCache, StopsGrowingHoweverManySizesItSees) {
  const std::unique_ptr<tuner::Rig> rig = tuner::open_rig(tuner::kHost);
  tuner::FixtureCache cache(*rig, scripted_job("n=1").problem.op, {});
  const auto bytes_after = [&](int64_t first, int64_t end) {
    for (int64_t n = first; n < end; ++n) cache.at({n}, tuner::Layout::Dense).rotation();
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  const size_t early = bytes_after(1, 150);
  EXPECT_LT(bytes_after(150, 450), early * 3 / 2);
}

}  // namespace
}  // namespace tilewright::test
