#include "runtime/cuda/driver.h"
#include "tests/tuner/support/bad_candidates.h"
#include "tuner/measure/devices.h"

namespace tilewright::test {
namespace {

class TunerOnGpu : public testing::Test {
  void SetUp() override {
    if (cuda::device_count() == 0) GTEST_SKIP() << "no GPU";
  }
};

TEST_F(TunerOnGpu, RejectsWrongFaultingAndHangingCandidates) {
  expect_bad_candidates_to_be_rejected(tuner::choose_target(""));
}

TEST_F(TunerOnGpu, LetsNoCandidateInheritState) { expect_no_candidate_to_inherit_state(tuner::choose_target("")); }

TEST_F(TunerOnGpu, TimesByEveryMethod) { expect_every_method_to_be_stored(tuner::choose_target("")); }

}  // namespace
}  // namespace tilewright::test
