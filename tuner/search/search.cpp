#include "tuner/search/search.h"

#include <algorithm>

namespace tilewright::tuner {
namespace {

constexpr double kGain = 0.995;  // A smaller step is noise.
constexpr size_t kBriefPatience = 8;
constexpr size_t kLeaders = 4;  // Those whose neighbours are tried.
// A knob's value is worth one look if its best candidate is estimated at no more than this many times the best.
constexpr double kWorthALook = 2;

// Takes from each list in turn, so that none crowds out the others.
std::vector<Config> interleave(const std::vector<std::vector<Config>>& lists, size_t count) {
  std::vector<Config> chosen;
  std::vector<size_t> taken(lists.size());
  for (bool found = true; found;) {
    found = false;
    for (size_t i = 0; i < lists.size() && chosen.size() < count; ++i) {
      while (taken[i] < lists[i].size() && std::ranges::count(chosen, lists[i][taken[i]]) > 0) ++taken[i];
      if (taken[i] == lists[i].size()) continue;
      chosen.push_back(lists[i][taken[i]]);
      found = true;
    }
  }
  return chosen;
}

}  // namespace

Search::Search(const Candidates& candidates, SizePoint point, int level, Effort effort, Config restriction)
    : candidates_(candidates),
      point_(std::move(point)),
      level_(level),
      effort_(effort),
      restriction_(std::move(restriction)) {
  listed_ = untried(candidates.ranked(level, point_));
  if (listed_.empty()) listed_.push_back(candidates.complete(restriction_));
  patience_ = effort == Effort::Brief ? kBriefPatience : std::clamp<size_t>(listed_.size() / 20, 10, 64);
}

size_t Search::round_size() const {
  return level_ < 2 || effort_ == Effort::Exhaustive ? 1024 : std::clamp<size_t>(listed_.size() / 20, 8, 32);
}

std::vector<Config> Search::untried_near(const Config& config) {
  const auto [place, is_new] = neighbours_.try_emplace(config);
  if (is_new) place->second = candidates_.neighbours(config, point_);
  return untried(place->second);
}

double Search::estimate(const Config& config) {
  const auto [place, is_new] = estimates_.try_emplace(config);
  if (is_new) place->second = candidates_.estimate(config, point_);
  return place->second;
}

std::vector<Config> Search::untried(std::vector<Config> configs) const {
  std::erase_if(configs, [&](const Config& c) { return proposed_.contains(c) || !matches(c, restriction_); });
  return configs;
}

std::vector<Config> Search::by_prediction(const CostModel& model, std::vector<Config> configs) {
  std::multimap<double, Config*> order;
  for (Config& config : configs) order.emplace(model.predict(config, estimate(config)), &config);
  std::vector<Config> sorted;
  for (const auto& [prediction, config] : order) {
    if (sorted.size() == round_size()) break;
    sorted.push_back(std::move(*config));
  }
  return sorted;
}

// The estimate may misjudge a whole kind of kernel, and the model learns only about what it has seen.
std::vector<Config> Search::with_unseen_settings() {
  if (effort_ == Effort::Brief) return {};
  std::set<std::pair<std::string, std::string>> seen;
  for (const Config& config : proposed_) seen.insert(config.knobs.begin(), config.knobs.end());
  std::vector<Config> novel;
  for (size_t rank = 0; rank < listed_.size(); ++rank) {
    const Config& config = listed_[rank];
    if (rank >= patience_ && estimate(config) > kWorthALook * estimate(listed_.front())) continue;
    const size_t known = seen.size();
    seen.insert(config.knobs.begin(), config.knobs.end());
    if (seen.size() > known) novel.push_back(config);
  }
  return novel;
}

bool Search::is_over() {
  if (trials_since_gain_ < patience_) return false;
  if (effort_ == Effort::Brief || trials_since_gain_ >= 2 * patience_) return true;
  if (observations_.empty()) return false;
  return with_unseen_settings().empty() && untried_near(observations_[0].config).empty();
}

std::vector<Config> Search::propose(size_t count, const std::vector<Config>& hints) {
  std::vector<std::vector<Config>> lists;
  if (level_ < 2) {
    lists = {untried(listed_)};
  } else if (effort_ == Effort::Exhaustive) {
    // Neighbours may lie beyond the list.
    lists = {untried(listed_), untried(hints)};
    for (const Config& leader : leaders(kLeaders)) lists.push_back(untried_near(leader));
  } else if (is_over()) {
    lists = {untried(hints)};
  } else if (observations_.empty()) {
    lists = {untried(hints), untried(listed_), with_unseen_settings()};
  } else {
    const CostModel model(observations_);
    std::vector<Config> near_best;
    std::vector<Config> near_runners_up;
    for (const Config& leader : leaders(kLeaders)) {
      std::vector<Config>& near = leader == observations_[0].config ? near_best : near_runners_up;
      std::ranges::move(untried_near(leader), std::back_inserter(near));
    }
    lists = {untried(hints), by_prediction(model, untried(listed_)), by_prediction(model, near_best),
             with_unseen_settings(), by_prediction(model, near_runners_up)};
  }
  std::vector<Config> proposals = interleave(lists, count);
  proposed_.insert(proposals.begin(), proposals.end());
  return proposals;
}

void Search::report(const Config& config, std::optional<double> microseconds) {
  proposed_.insert(config);
  ++trials_since_gain_;
  if (!microseconds) return;
  if (observations_.empty() || *microseconds < kGain * time_at_last_gain_) {
    time_at_last_gain_ = *microseconds;
    trials_since_gain_ = 0;
  }
  observations_.insert(std::ranges::upper_bound(observations_, *microseconds, {}, &CostModel::Observation::measured_us),
                       {config, estimate(config), *microseconds});
}

std::vector<Config> Search::leaders(size_t count) const {
  std::vector<Config> configs;
  for (size_t i = 0; i < std::min(count, observations_.size()); ++i) configs.push_back(observations_[i].config);
  return configs;
}

}  // namespace tilewright::tuner
