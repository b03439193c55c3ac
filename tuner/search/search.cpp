#include "tuner/search/search.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/error.h"
#include "tuner/common/text.h"

namespace tilewright::tuner {
namespace {

constexpr double kGain = 0.995;  // A smaller step is noise.
constexpr size_t kLeaders = 4;   // Those whose neighbours become candidates.

struct Limits {
  size_t patience;  // Trials without a gain.
  size_t trials;
};

Limits limits_for(Effort effort, size_t listed) {
  if (effort == Effort::Brief) return {12, 28};
  return {std::max<size_t>(listed / 12, 24), std::max<size_t>(listed / 5, 60)};
}

// Those of no step, such as the layout. Letters sort after the steps' numbers.
auto common_knobs(const Config& config) {
  return std::ranges::subrange(config.knobs.lower_bound("a"), config.knobs.end());
}

std::map<std::string, Config> knobs_by_step(const Config& config) {
  std::map<std::string, Config> steps;
  for (const auto& knob : config.knobs) steps[knob.first.substr(0, knob.first.find('.') + 1)].knobs.insert(knob);
  return steps;
}

// `own`, with `other`'s choice for each step in which it is the same as `base`.
Config combined(const Config& own, const Config& other, const Config& base) {
  auto of_other = knobs_by_step(other);
  auto of_base = knobs_by_step(base);
  Config config;
  for (const auto& [step, choice] : knobs_by_step(own)) {
    const Config& taken = choice == of_base[step] ? of_other[step] : choice;
    config.knobs.insert(taken.knobs.begin(), taken.knobs.end());
  }
  return config;
}

}  // namespace

Search::Search(const Candidates& candidates, SizePoint point, int level, Effort effort, Config restriction)
    : candidates_(candidates),
      point_(std::move(point)),
      level_(level),
      effort_(effort),
      restriction_(std::move(restriction)) {
  // The estimate may misjudge a whole kind of kernel, and a knob's words name kinds.
  std::set<std::pair<std::string, std::string>> words;
  for (const Config& config : candidates.ranked(level, point_)) {
    if (!matches(config, restriction_)) continue;
    const size_t entry = enter(config);
    const size_t known = words.size();
    for (const auto& knob : config.knobs) {
      if (!number_in<int64_t>(knob.second)) words.insert(knob);
    }
    if (uses_model() && (entry == 0 || (effort == Effort::Normal && words.size() > known))) owed_.push_back(entry);
  }
  if (entries_.empty()) enter(candidates.complete(restriction_));
  listed_ = entries_.size();
}

size_t Search::window() const { return uses_model() ? std::clamp<size_t>(listed_ / 20, 12, 32) : SIZE_MAX; }

size_t Search::enter(const Config& config) {
  const auto [place, is_new] = numbers_.try_emplace(config, entries_.size());
  if (!is_new) return place->second;
  entries_.push_back({config});
  if (uses_model()) {
    model_.add(config, candidates_.estimate(config, point_));
  } else {
    owed_.push_back(place->second);
  }
  return place->second;
}

void Search::enter_neighbours(size_t entry) {
  if (level_ < 2 || std::exchange(entries_[entry].has_neighbours, true)) return;
  for (const Config& near : candidates_.neighbours(entries_[entry].config, point_)) {
    if (matches(near, restriction_)) enter(near);
  }
}

// Steps take their times one after another, so gains in different ones add up.
std::optional<Config> Search::next_combination() const {
  if (!uses_model() || effort_ != Effort::Normal || passed_.empty()) return std::nullopt;
  const Config& leader = entries_[passed_.begin()->second].config;
  if (common_knobs(leader).begin() == leader.knobs.begin()) return std::nullopt;
  const auto has_its_layout = [&](const Entry& entry) {
    return std::ranges::equal(common_knobs(entry.config), common_knobs(leader));
  };
  const size_t base = std::ranges::find_if(entries_, has_its_layout) - entries_.begin();
  const auto timed = std::ranges::find(passed_, base, [](const auto& trial) { return trial.second; });
  if (timed == passed_.end()) return std::nullopt;
  for (const auto& [time, entry] : passed_) {
    if (time >= kGain * timed->first) break;
    if (!has_its_layout(entries_[entry])) continue;
    const Config both = combined(leader, entries_[entry].config, entries_[base].config);
    if (both == leader) continue;
    if (const auto known = numbers_.find(both); known != numbers_.end() && entries_[known->second].is_proposed) break;
    try {
      return candidates_.complete(both);
    } catch (const UserError&) {
      break;  // Candidates that were compiled elsewhere may lack it.
    }
  }
  return std::nullopt;
}

void Search::mark_proposed(size_t entry) {
  if (std::exchange(entries_[entry].is_proposed, true)) return;
  ++proposed_;
  if (uses_model()) model_.expect(entry);
}

bool Search::is_over() const {
  if (!uses_model() || reported_ == 0) return false;
  const auto [patience, trials] = limits_for(effort_, listed_);
  return proposed_ >= trials || (!passed_.empty() && reported_ - reported_at_last_gain_ >= patience);
}

std::optional<size_t> Search::next_entry() {
  while (!owed_.empty() && entries_[owed_.front()].is_proposed) owed_.pop_front();
  if (!owed_.empty()) return owed_.front();
  if (const auto both = next_combination(); both && matches(*both, restriction_)) {
    if (const size_t entry = enter(*both); !entries_[entry].is_proposed) return entry;
  }
  if (is_over()) return std::nullopt;

  auto leader = passed_.begin();
  for (size_t i = 0; i < kLeaders && leader != passed_.end(); ++i, ++leader) enter_neighbours(leader->second);
  if (!uses_model()) return owed_.empty() ? std::nullopt : std::optional(owed_.front());

  const std::vector<double> hopes = model_.hopes();
  std::optional<size_t> best;
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    if (!entries_[entry].is_proposed && (!best || hopes[entry] < hopes[*best])) best = entry;
  }
  return best;
}

std::vector<Config> Search::propose(size_t count, const std::vector<Config>& hints) {
  std::vector<Config> proposals;
  const auto offer = [&](size_t entry) {
    mark_proposed(entry);
    proposals.push_back(entries_[entry].config);
  };
  for (const Config& hint : hints) {
    if (level_ < 2 || proposals.size() == count || !matches(hint, restriction_)) continue;
    const size_t entry = enter(hint);
    if (entries_[entry].is_proposed) continue;
    offer(entry);
    // What won nearby may lose here by one knob alone, such as a tile's side.
    if (uses_model() && !is_over()) enter_neighbours(entry);
  }
  while (proposals.size() < count) {
    const std::optional<size_t> entry = next_entry();
    if (!entry) break;
    offer(*entry);
  }
  return proposals;
}

void Search::report(const Config& config, std::optional<double> microseconds) {
  const size_t entry = enter(config);
  mark_proposed(entry);
  if (uses_model()) model_.observe(entry, microseconds);
  ++reported_;
  if (!microseconds) return;
  if (passed_.empty() || *microseconds < kGain * time_at_last_gain_) {
    time_at_last_gain_ = *microseconds;
    reported_at_last_gain_ = reported_;
  }
  passed_.emplace(*microseconds, entry);
}

std::vector<Config> Search::leaders(size_t count) const {
  std::vector<Config> configs;
  for (auto next = passed_.begin(); next != passed_.end() && configs.size() < count; ++next) {
    configs.push_back(entries_[next->second].config);
  }
  return configs;
}

}  // namespace tilewright::tuner
