#include "tuner/search/search.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "tuner/measure/gpu_monitor.h"
#include "tuner/measure/statistics.h"
#include "tuner/search/cover.h"
#include "tuner/search/cuts.h"
#include "tuner/search/regret.h"
#include "tuner/search/replay.h"
#include "tuner/search/waits.h"

namespace tilewright::tuner {
namespace {

using testing::ElementsAre;

// Four knobs of six values. The estimate misplaces the optimum, and knows nothing of how the knobs interact.
class Landscape final : public Candidates {
 public:
  explicit Landscape(unsigned seed) {
    std::mt19937 random(seed);
    for (int& value : optimum_) value = static_cast<int>(random() % 6);
    for (int i = 0; i < 6 * 6 * 6 * 6; ++i) {
      const Values values = {i % 6, i / 6 % 6, i / 36 % 6, i / 216};
      const double twist = (values[0] - optimum_[0]) - (values[1] - optimum_[1]);
      times[config_of(values)] = 10 * (1 + 0.03 * squared_distance(values, optimum_) + 0.01 * twist * twist) *
                                 (1 + static_cast<double>(random() % 100) / 5000);
    }
  }

  std::vector<Config> ranked(int level, const SizePoint& point) const override {
    Times estimates;
    for (const auto& [config, time] : times) estimates[config] = estimate(config, point);
    return fastest(estimates, level == 2 ? SIZE_MAX : 1 + 7 * level);
  }
  std::vector<Config> neighbours(const Config& config, const SizePoint& /*point*/) const override {
    std::vector<Config> near;
    for (int move = 0; move < 8; ++move) {
      Values values = values_of(config);
      values[move / 2] += move % 2 == 0 ? 1 : -1;
      if (times.contains(config_of(values))) near.push_back(config_of(values));
    }
    return near;
  }
  double estimate(const Config& config, const SizePoint& /*point*/) const override {
    return 5 + 0.1 * squared_distance(values_of(config), {2, 3, 2, 3});
  }
  Config general() const override { return {}; }
  Config complete(const Config& partial) const override { return partial; }
  Compiled compile(const Config& /*config*/, const std::stop_token& /*stop*/) const override { return {}; }

  Times times;

 private:
  using Values = std::array<int, 4>;

  static Config config_of(const Values& values) {
    Config config;
    for (int i = 0; i < 4; ++i) config.knobs[std::string(1, "abcd"[i])] = std::to_string(values[i]);
    return config;
  }
  static Values values_of(const Config& config) {
    Values values{};
    for (const auto& [knob, value] : config.knobs) values[knob[0] - 'a'] = std::stoi(value);
    return values;
  }
  static double squared_distance(const Values& a, const Values& b) {
    double sum = 0;
    for (int i = 0; i < 4; ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
  }

  Values optimum_{};
};

TEST(Search, GetsWithinTwoPercentInAFifthOfTheTrials) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    const Landscape space(seed);
    const Replay found = replay(space, {}, space.times);
    EXPECT_LE(found.best_us, 1.02 * space.times.at(fastest(space.times, 1)[0])) << seed;
    EXPECT_LE(found.trials, space.times.size() / 5) << seed;
  }
}

TEST(Search, GivesUpWhereEverythingFails) {
  const Landscape space(0);
  EXPECT_LE(replay(space, {}, {}).trials, space.times.size() / 5);
}

TEST(Search, ProposesEveryAllowedCandidateOnceWhenExhaustive) {
  const Landscape space(0);
  Search search(space, {}, 2, Effort::Exhaustive, Config::parse("a=5"));
  const std::vector<Config> all = search.propose(SIZE_MAX);
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 216);
  EXPECT_TRUE(std::ranges::all_of(all, [](const Config& config) { return config.knobs.at("a") == "5"; }));
  EXPECT_TRUE(search.propose(SIZE_MAX).empty());
}

TEST(Search, AddsNothingToTheTrialsOfOneThatHasFinished) {
  const Landscape space(1);
  Search first(space, {}, 2, Effort::Normal);
  Search second(space, {}, 2, Effort::Normal);
  for (std::vector<Config> round; !(round = first.propose(5)).empty();) {
    for (const Config& config : round) {
      for (Search* search : {&first, &second}) search->report(config, space.times.at(config));
    }
  }
  EXPECT_THAT(second.propose(5), ElementsAre());
  EXPECT_EQ(second.leaders(3), first.leaders(3));
}

// Each listed candidate changes one of three steps, and has no neighbours.
class ThreeSteps final : public Candidates {
 public:
  std::vector<Config> ranked(int /*level*/, const SizePoint& /*point*/) const override {
    const Config first = Config::parse("1.way=a,2.way=a,3.way=a,layout=fused");
    return {first, first.with("1.way", "fast"), first.with("2.way", "slow"), first.with("3.way", "fast")};
  }
  std::vector<Config> neighbours(const Config& /*config*/, const SizePoint& /*point*/) const override { return {}; }
  double estimate(const Config& /*config*/, const SizePoint& /*point*/) const override { return 30; }
  Config general() const override { return {}; }
  Config complete(const Config& partial) const override { return partial; }
  Compiled compile(const Config& /*config*/, const std::stop_token& /*stop*/) const override { return {}; }
};

TEST(Search, CombinesTheGainsOfDifferentSteps) {
  const ThreeSteps space;
  Search search(space, {}, 2, Effort::Normal);
  for (std::vector<Config> round; !(round = search.propose(1)).empty();) {
    double time = 30;
    for (const auto& [knob, way] : round[0].knobs) time += way == "fast" ? -2 : way == "slow" ? 1 : 0;
    search.report(round[0], time);
  }
  EXPECT_THAT(search.leaders(1), ElementsAre(Config::parse("1.way=fast,2.way=a,3.way=fast,layout=fused")));
}

TEST(CostModel, LearnsThatOneSettingIsSlowerThanEstimated) {
  CostModel model;
  for (const auto& [config, time] : {std::pair("a=1,b=1", 20), {"a=2,b=1", 26}, {"a=1,b=2", 22}, {"a=2,b=2", 29}}) {
    const size_t tried = model.add(Config::parse(config), 10);
    model.expect(tried);
    model.observe(tried, time);
  }
  const size_t quick = model.add(Config::parse("a=1,b=3"), 10.5);
  const size_t slow = model.add(Config::parse("a=2,b=3"), 10);
  EXPECT_LT(model.hopes()[quick], model.hopes()[slow]);
}

TEST(CostModel, HopesLessOfWhatIsLikeATrialUnderWay) {
  CostModel model;
  model.expect(model.add(Config::parse("a=64,b=x"), 10));
  const size_t like = model.add(Config::parse("a=96,b=x"), 10);
  const size_t unlike = model.add(Config::parse("a=8,b=y"), 10);
  EXPECT_LT(model.hopes()[unlike], model.hopes()[like]);
}

TEST(Cuts, FallAtTheTopOfAStepThatARivalWins) {
  Cell cell{{{7, 7}, {1025, 1280}}, {7, 1280}};
  const auto cut = best_cut(cell, [](const SizePoint& point) { return point[1] <= 1120 ? 1.12 : 1.0; });
  ASSERT_TRUE(cut);
  EXPECT_EQ(shape_text({"k", "m"}, cut_off(cell, *cut).box), "k=7,m=1025..1120");
  EXPECT_EQ(shape_text({"k", "m"}, cell.box), "k=7,m=1121..1280");
  EXPECT_FALSE(best_cut(cell, [](const SizePoint&) { return 1.01; }));
}

// A kernel's time is its rows, padded to whole tiles. Its one neighbour has the tile that covers them in four.
class Tiles final : public Candidates {
 public:
  static Config of(int64_t tile) { return Config::parse("tile=" + std::to_string(tile)); }

  std::vector<Config> ranked(int /*level*/, const SizePoint& /*point*/) const override { return {of(104)}; }
  std::vector<Config> neighbours(const Config& /*config*/, const SizePoint& point) const override {
    return {of((point[0] + 63) / 64 * 16)};
  }
  double estimate(const Config& config, const SizePoint& point) const override {
    const int64_t tile = std::stoi(config.knobs.at("tile"));
    return std::ceil(static_cast<double>(point[0]) / tile) * tile;
  }
  Config general() const override { return {}; }
  Config complete(const Config& partial) const override { return partial; }
  Compiled compile(const Config& /*config*/, const std::stop_token& /*stop*/) const override { return {}; }
};

TEST(Regret, CountsATileThatFitsOnlyBelowTheTimedSize) {
  const Tiles tiles;
  const Regret regret({640}, {{{640}, {{Tiles::of(160), 80}}}}, tiles);
  EXPECT_DOUBLE_EQ(regret.at({600}), 1);
  EXPECT_DOUBLE_EQ(regret.at({576}), 640.0 / 576);
}

TEST(Regret, CountsATileThatIsListedForTheCellBelow) {
  const Tiles tiles;
  const Regret regret({640}, {{{512}, {{Tiles::of(128), 64}}}, {{640}, {{Tiles::of(160), 80}}}}, tiles);
  EXPECT_DOUBLE_EQ(regret.at({520}), 640.0 / 520);
  EXPECT_EQ(regret.best_at({520}), Tiles::of(104));
}

TEST(Grid, TilesAnyBoxWithFewCells) {
  for (const Box& box : {Box{{1, 4096}, {7, 7}}, Box{{0, 0}}, Box{}, Box{{0, 3}}, Box{{1, 512}, {100, 3000}},
                         Box{{0, plan::kMaxExtent}}, Box(7, {1, 50})}) {
    for (int level : {0, 1, 2}) {
      const auto volume = [](const Box& part) {
        double product = 1;
        for (const SizeRange& range : part) product *= static_cast<double>(range.max - range.min + 1);
        return product;
      };
      const std::vector<Cell> cells = grid_over(box, level);
      double covered = 0;
      for (const Cell& cell : cells) {
        covered += volume(cell.box);
        EXPECT_TRUE(contains(cell.box, cell.point));
        EXPECT_EQ(std::ranges::count_if(cells, [&](const Cell& other) { return contains(other.box, cell.point); }), 1);
      }
      EXPECT_EQ(covered, volume(box));
      EXPECT_LE(cells.size(), 48);
      EXPECT_TRUE(cells.back().is_anchor);
    }
  }
}

TEST(Grid, ChecksAtBothEndsAndBetweenOnTheKernelsMultiples) {
  EXPECT_THAT(check_points({{1, 128}, {64, 64}}, {1, 8}),
              ElementsAre(SizePoint{128, 64}, SizePoint{55, 64}, SizePoint{1, 64}));
  EXPECT_THAT(check_points({{9, 70}}, {8}), ElementsAre(SizePoint{64}, SizePoint{40}, SizePoint{16}));
  EXPECT_THAT(check_points({{9, 15}}, {8}), ElementsAre());
}

const Config kA = Config::parse("k=a");
const Config kB = Config::parse("k=b");

TEST(Cover, SpendsTheKernelsAllowedOnTheWorstLosses) {
  const Slowdowns slowdowns = {{1, 1.5, 9}, {1.02, 1, 1.1}, {9, 9, 1}};
  EXPECT_THAT(share_out(slowdowns, cover(slowdowns, 3)), ElementsAre(0, 1, 2));
  EXPECT_THAT(share_out(slowdowns, cover(slowdowns, 2)), ElementsAre(1, 1, 2));
  EXPECT_THAT(share_out(slowdowns, cover(slowdowns, 1)), ElementsAre(1, 1, 1));
}

TEST(Cover, AddsNoKernelForAGainWithinTheNoise) { EXPECT_THAT(cover({{1, 1.2}, {1.008, 1}}, 12), ElementsAre(1)); }

TEST(Cover, JoinsRegionsOnlyIntoBoxes) {
  std::vector<std::string> shapes;
  for (const Region& region : join_regions(
           {{{{1, 4}, {1, 8}}, kA}, {{{1, 4}, {9, 16}}, kA}, {{{5, 9}, {1, 8}}, kA}, {{{5, 9}, {9, 16}}, kB}})) {
    shapes.push_back(shape_text({"m", "n"}, region.box));
  }
  EXPECT_THAT(shapes, ElementsAre("m=1..4,n=1..16", "m=5..9,n=1..8", "m=5..9,n=9..16"));
}

TEST(Statistics, InterpolatesPercentiles) {
  const Timing timing = summarise({60, 10, 30, 20, 50, 40});
  EXPECT_THAT(timing, testing::FieldsAre(20, 35, 50, 6));
}

TEST(Statistics, HoldsOnlyALongTailAgainstAKernel) {
  EXPECT_EQ(dependable_time({95, 100, 105, 45}), 100);
  EXPECT_EQ(dependable_time({100, 100, 101.5, 45}), 100);
  EXPECT_EQ(dependable_time({100, 100, 103, 45}), 101);
  EXPECT_EQ(dependable_time({100, 100, 200, 45}), 103);
}

TEST(StoppingRule, StopsWhenSteadyAndNotBefore) {
  EXPECT_FALSE(StoppingRule().is_met({10, 10, 10}, 0));
  EXPECT_TRUE(StoppingRule().is_met({10, 10.01, 10.02, 10, 19, 10}, 0));
  EXPECT_FALSE(StoppingRule().is_met({10, 11, 12, 10, 13, 11}, 0));
  EXPECT_TRUE(StoppingRule().is_met({10, 11}, 5));
}

TEST(StoppingRule, DropsAClearLoserButNotOneWithASingleBadSample) {
  EXPECT_TRUE(StoppingRule{10}.is_met({13, 13}, 0));
  EXPECT_FALSE(StoppingRule{10}.is_met({30, 10.1}, 0));
}

// A call takes 100 us, and each launch that waits changes that by its entry.
Waits best_waits_with(const std::map<int, double>& changes, int& contests) {
  Waits launches;
  for (const auto& entry : changes) launches.insert(entry.first);
  return best_waits(launches, [&](const std::vector<Waits>& rivals) {
    ++contests;
    std::map<Waits, double> times;
    for (const Waits& waits : rivals) {
      times[waits] = 100;
      for (const int launch : waits) times[waits] += changes.at(launch);
    }
    return times;
  });
}

TEST(Waits, AreThoseThatGain) {
  int contests = 0;
  EXPECT_THAT(best_waits_with({{1, 2}, {2, -10}, {3, 2}, {4, -5}}, contests), ElementsAre(2, 4));
  EXPECT_THAT(best_waits_with({{1, -10}}, contests), ElementsAre(1));
  EXPECT_THAT(best_waits_with({{1, -1}}, contests), ElementsAre());
}

TEST(Waits, CostOneContestWhereEveryLaunchGainsByStartingEarly) {
  int contests = 0;
  EXPECT_THAT(best_waits_with({{1, 1}, {2, 1}, {3, 1}}, contests), ElementsAre());
  EXPECT_EQ(contests, 1);
}

TEST(Waits, KeepTheirGainWhenTimeRunsOut) {
  const auto first_only = [](const std::vector<Waits>& rivals) {
    return rivals.size() > 2 ? std::map<Waits, double>() : std::map<Waits, double>{{rivals[0], 100}, {rivals[1], 80}};
  };
  EXPECT_THAT(best_waits({1, 2}, first_only), ElementsAre(1, 2));
}

TEST(GpuMonitor, NamesWhatSlowsTheGpu) {
  constexpr int kIdle = 0x1;
  EXPECT_EQ(describe_disturbance(kIdle, 1), "");
  EXPECT_EQ(describe_disturbance(0x4, 1), "throttled by its power limit");
  EXPECT_EQ(describe_disturbance(0x40 | 0x8, 1), "throttled by heat");
  EXPECT_EQ(describe_disturbance(0, 2), "busy with another process");
}

}  // namespace
}  // namespace tilewright::tuner
