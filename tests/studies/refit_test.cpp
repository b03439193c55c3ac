// Refitting the cost model, from trials whose times are the compiler's own estimates.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "schedules/space.h"
#include "tests/tuner/support/scratch.h"
#include "tools/studies/product_trials.h"

namespace tilewright::studies {
namespace {

using schedules::ProductConstants;
using testing::DoubleNear;
using testing::Each;

constexpr ProductConstants kRight = constants_for(schedules::ProductKind::Busy);

class Refit : public testing::Test {
 protected:
  // Stores trials of a product, and one of another family. `noise` is the most by which a time is off.
  void record(const std::string& name, const SizePoint& sizes, double noise = 0,
              tuner::Method method = tuner::Method::Graph) {
    const OperatorSource source = find_operator(name);
    Problem problem{load_operator(source), {}, Target::parse("sm_90a")};
    for (int64_t size : sizes) problem.sizes.push_back({size, size});
    const Space space(problem);
    tuner::Store store(database_);
    const tuner::RowId stored = store.add_problem(source, problem, "test");
    const tuner::RowId tuning = store.add_tuning(stored, {"sm_90a", "GPU", 132}, method, false, "");
    const tuner::RowId point = store.add_point(tuning, tuner::shape_text(problem.op.sizes, sizes), {});
    std::vector<tuner::TrialRow> trials;
    const auto add = [&](const Config& config, double microseconds) {
      trials.push_back({.point = point,
                        .kernel = store.add_failed_kernel(stored, config, "not compiled"),
                        .outcome = {.timing = {.p50 = microseconds, .samples = 1}}});
    };
    add(Config::parse("family=reduction"), 1000);
    for (const char* route : {"store=direct,parts=1,split=cluster", "store=direct,parts=1,split=stream",
                              "store=shared,parts=2,split=cluster", "store=shared,parts=3,split=workspace"}) {
      for (int tile_m : {16, 64, 128}) {
        for (int stages : {2, 4}) {
          const Config config =
              Config::parse(fmt::format("family=contraction,{},tile_m={},stages={},swap=1,tile_n=64,tile_k=64,"
                                        "warpgroups=1,cluster_m=1,cluster_n=1,"
                                        "warm=0,lead=0,evict=0",
                                        route, tile_m, stages));
          add(config, space.estimate(config, sizes) * (1 + noise * std::uniform_real_distribution(-1.0, 1.0)(random_)));
        }
      }
    }
    store.add_trials(trials);
  }

  void record_several(double noise) {
    for (const SizePoint& sizes : {SizePoint{128, 256, 512}, {128, 8192, 4096}, {2048, 512, 2048}})
      record("matmul", sizes, noise);
  }

  const ProductTrials& read() {
    for (const RecordedPoint& recorded : recorded_points(database_)) trials_.add(recorded);
    return trials_;
  }

 private:
  test::Scratch scratch_;
  std::string database_ = scratch_ / "trials.db";
  std::mt19937 random_;
  ProductTrials trials_{schedules::ProductKind::Busy};
};

TEST_F(Refit, JudgesTheEstimatesThatTheSearchUses) {
  record_several(0);
  const ProductTrials& trials = read();
  EXPECT_EQ(trials.size(), 3 * 24);
  EXPECT_THAT(trials.errors(kRight), Each(DoubleNear(0, 1e-12)));
  EXPECT_THAT(trials.regrets(kRight), Each(DoubleNear(0, 1e-12)));
}

TEST_F(Refit, LeavesOutTimesThatTheModelDoesNotDescribe) {
  record("matmul", {128, 256, 512}, 0, tuner::Method::Wall);
  record("matmul", {128, 256, 515});  // Its weights are first copied, to align their rows.
  record("matmul", {64, 256, 512});   // It is of the other kind.
  EXPECT_EQ(read().size(), 0);
}

TEST_F(Refit, RecoversConstantsThatWereWrong) {
  record_several(0);
  ProductConstants wrong = kRight;
  wrong.workspace_launch_us *= 3;
  wrong.cluster_result_us /= 2;
  const ProductTrials& trials = read();
  ASSERT_THAT(trials.errors(wrong), testing::Contains(testing::Gt(0.1)));
  const ProductConstants fitted = trials.refit(wrong);
  EXPECT_THAT(trials.errors(fitted), Each(DoubleNear(0, 1e-3)));
  EXPECT_NEAR(fitted.workspace_launch_us / kRight.workspace_launch_us, 1, 0.1);
  EXPECT_NEAR(fitted.cluster_result_us / kRight.cluster_result_us, 1, 0.05);
  EXPECT_EQ(fitted.ampere_factor, kRight.ampere_factor) << "no trial depends on it";
}

TEST_F(Refit, NoiseMovesNoConstantFar) {
  record_several(0.03);
  const ProductConstants fitted = read().refit(kRight);
  for (const auto& [name, field] : product_constants()) EXPECT_NEAR(fitted.*field / kRight.*field, 1, 0.5) << name;
}

}  // namespace
}  // namespace tilewright::studies
