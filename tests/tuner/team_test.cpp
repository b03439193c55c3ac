#include "tuner/search/team.h"

#include <gmock/gmock.h>

namespace tilewright::tuner {
namespace {

using testing::ElementsAre;

// Two specialists, an all-rounder that wins nowhere, and one that only the estimate takes for an all-rounder.
class TwoCells : public Candidates, public testing::Test {
 protected:
  static Config named(const std::string& name) { return Config::parse("k=" + name); }

  std::vector<Config> ranked(int /*level*/, const SizePoint& /*point*/) const override { return {}; }
  std::vector<Config> neighbours(const Config& /*config*/, const SizePoint& /*point*/) const override {
    return {named("impostor"), named("rounder")};
  }
  double estimate(const Config& config, const SizePoint& point) const override {
    return config == named("impostor") ? 10.0 * point[0] : time(config, point);
  }
  Config general() const override { return {}; }
  Config complete(const Config& partial) const override { return partial; }
  Compiled compile(const Config& /*config*/, const std::stop_token& /*stop*/) const override { return {}; }

  static double time(const Config& config, const SizePoint& point) {
    const std::map<std::string, std::vector<double>> times = {
        {"small", {10, 30}}, {"large", {14, 20}}, {"rounder", {10.3, 20.6}}, {"impostor", {19, 39}}};
    return times.at(config.knobs.at("k"))[point[0] - 1];
  }

  std::vector<std::string> team(size_t most, bool has_time) {
    const Config small = named("small");
    const Config large = named("large");
    Forecast forecast(*this, {{{{1, 1}}, {1}}, {{{2, 2}}, {2}}}, {small, large}, {{{small, 10}}, {{large, 20}}},
                      {{{small, 1}}, {{large, 1}}});
    const Tryouts tryouts{[](const Config&) { return true; }, [](const Config&) {},
                          [&](const Config& config, const SizePoint& point, double) {
                            ++trials;
                            return time(config, point);
                          },
                          [&] { return !has_time; }};
    std::vector<std::string> names;
    for (size_t kernel : pick_team(forecast, most, tryouts)) names.push_back(forecast.kernels()[kernel].knobs.at("k"));
    std::ranges::sort(names);
    return names;
  }

  int trials = 0;
};

TEST_F(TwoCells, KeepTheirWinnersWithoutATrialWhereTwoKernelsAreAllowed) {
  EXPECT_THAT(team(2, true), ElementsAre("large", "small"));
  EXPECT_EQ(trials, 0);
}

TEST_F(TwoCells, ShareTheKernelThatIsMeasuredToBeGoodAtBoth) { EXPECT_THAT(team(1, true), ElementsAre("rounder")); }

TEST_F(TwoCells, ShareTheBetterWinnerByForecastWhenTimeIsUp) {
  EXPECT_THAT(team(1, false), ElementsAre("large"));
  EXPECT_EQ(trials, 0);
}

}  // namespace
}  // namespace tilewright::tuner
