#include "schedules/step_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/error.h"

namespace tilewright::schedules {
namespace {

constexpr const char* kFamilyKnob = "family";
constexpr int kAny = -1;
constexpr size_t kShortlistLength = 300;
// Left out: a setting that the model puts this far behind its family's best, and a family this far behind the best.
constexpr double kSettingSlack = 1.7;
constexpr double kFamilySlack = 6;
constexpr double kDuplicatePenalty = 0.03;

// For each of a family's knobs, the position of the wanted value. Nothing where the family has no such knob or value.
std::optional<std::vector<int>> pattern_of(const Family& family, const std::vector<Family::Choices>& knobs,
                                           const Knobs& wanted) {
  std::vector<int> pattern(knobs.size(), kAny);
  for (const auto& [name, value] : wanted) {
    if (name == kFamilyKnob && value == family.name()) continue;
    const auto knob = std::ranges::find(knobs, name, &Family::Choices::knob);
    if (knob == knobs.end()) return std::nullopt;
    const auto found = std::ranges::find(knob->values, value);
    if (found == knob->values.end()) return std::nullopt;
    pattern[knob - knobs.begin()] = found - knob->values.begin();
  }
  return pattern;
}

int differences(const Setting& setting, const std::vector<int>& pattern) {
  int count = 0;
  for (size_t i = 0; i < setting.size(); ++i) count += pattern[i] != kAny && pattern[i] != setting[i] ? 1 : 0;
  return count;
}

}  // namespace

StepSpace::StepSpace(const planning::Program& program, const planning::Step& step)
    : families_(families_for(program, step)) {
  for (const auto& family : families_) {
    knobs_[family.get()] = family->choices();
    const size_t first = choices_.size();
    for (Setting& setting : family->legal_settings()) choices_.push_back({family.get(), std::move(setting)});
    ranges_[family.get()] = {first, choices_.size()};
  }
  if (choices_.empty()) throw InternalError("no schedule serves a step of " + program.op.name);
}

const StepSpace::Costs& StepSpace::costs_at(const SizePoint& point) const {
  const std::lock_guard lock(mutex_);
  if (const auto known = costs_.find(point); known != costs_.end()) return known->second;
  std::map<const Family*, std::function<double(const Setting&)>> models;
  for (const auto& family : families_) models[family.get()] = family->cost_at(point);
  Costs costs;
  for (const Choice& choice : choices_) {
    costs.by_choice.push_back(models[choice.family](choice.setting));
    costs.ranking.push_back({costs.ranking.size(), costs.by_choice.back()});
  }
  std::ranges::stable_sort(costs.ranking, {}, &Ranked::microseconds);
  return costs_[point] = std::move(costs);
}

const std::vector<StepSpace::Ranked>& StepSpace::ranking(const SizePoint& point) const {
  return costs_at(point).ranking;
}
double StepSpace::estimate(size_t choice, const SizePoint& point) const { return costs_at(point).by_choice[choice]; }

std::vector<StepSpace::Ranked> StepSpace::shortlist(const SizePoint& point) const {
  const std::vector<Ranked>& all = ranking(point);
  const double best = all[0].microseconds;
  std::map<const Family*, double> leaders;
  std::set<std::tuple<const Family*, size_t, int>> values_seen;
  std::map<std::pair<const Family*, Setting>, int> duplicates;
  std::vector<Ranked> pioneers;
  std::vector<Ranked> others;
  for (const auto& [choice, time] : all) {
    if (time > kFamilySlack * best) break;
    const auto& [family, setting] = choices_[choice];
    const auto [leader, is_leader] = leaders.emplace(family, time);
    const std::vector<Family::Choices>& knobs = knobs_.at(family);
    bool has_new_value = false;
    Setting major = setting;
    for (size_t i = 0; i < setting.size(); ++i) {
      has_new_value = values_seen.emplace(family, i, setting[i]).second || has_new_value;
      if (knobs[i].is_minor) major[i] = 0;
    }
    const bool is_close = time < kSettingSlack * leader->second && others.size() < 50 * kShortlistLength;
    if (!is_close && !has_new_value && !is_leader) continue;
    const double repeated = 1 + kDuplicatePenalty * duplicates[{family, major}]++;
    if (is_leader || has_new_value) {
      pioneers.push_back({choice, best + (time - best) * (is_leader ? 1e-3 : 0.5)});
    } else {
      others.push_back({choice, time * repeated});
    }
  }
  std::ranges::stable_sort(others, {}, &Ranked::microseconds);
  others.resize(std::min(others.size(), kShortlistLength));
  std::vector<Ranked> list = planning::joined(pioneers, others);
  std::ranges::stable_sort(list, {}, &Ranked::microseconds);
  return list;
}

Knobs StepSpace::knobs_of(size_t choice) const {
  const auto& [family, setting] = choices_[choice];
  Knobs knobs = {{kFamilyKnob, family->name()}};
  for (size_t i = 0; i < setting.size(); ++i)
    knobs[knobs_.at(family)[i].knob] = knobs_.at(family)[i].values[setting[i]];
  return knobs;
}

bool StepSpace::has_knob(const std::string& name) const {
  return name == kFamilyKnob || std::ranges::any_of(knobs_, [&](const auto& family) {
           return std::ranges::find(family.second, name, &Family::Choices::knob) != family.second.end();
         });
}

size_t StepSpace::find(const Knobs& wanted, const SizePoint& point) const {
  std::map<const Family*, std::vector<int>> patterns;
  for (const auto& [family, knobs] : knobs_) {
    if (auto pattern = pattern_of(*family, knobs, wanted)) patterns[family] = *pattern;
  }
  if (patterns.size() == 1 && std::ranges::count(patterns.begin()->second, kAny) == 0) {
    const auto& [family, pattern] = *patterns.begin();
    const auto [first, end] = ranges_.at(family);
    const Setting setting(pattern.begin(), pattern.end());
    const auto found =
        std::ranges::lower_bound(choices_.begin() + first, choices_.begin() + end, setting, {}, &Choice::setting);
    if (found != choices_.begin() + end && found->setting == setting) return found - choices_.begin();
  }
  for (const Ranked& ranked : ranking(point)) {
    const auto pattern = patterns.find(choices_[ranked.choice].family);
    if (pattern != patterns.end() && differences(choices_[ranked.choice].setting, pattern->second) == 0)
      return ranked.choice;
  }
  refuse(wanted, point);
}

void StepSpace::refuse(const Knobs& wanted, const SizePoint& point) const {
  std::string message = fmt::format("--config: no schedule has {}", Config{wanted}.text());
  // The reason against the legal setting that comes closest, with the wanted values put in.
  std::optional<std::pair<int, const char*>> closest;
  for (const auto& family : families_) {
    const auto pattern = pattern_of(*family, knobs_.at(family.get()), wanted);
    for (size_t rank = 0; pattern && rank < choices_.size(); ++rank) {
      const Choice& choice = choices_[ranking(point)[rank].choice];
      if (choice.family != family.get() || (closest && differences(choice.setting, *pattern) >= closest->first))
        continue;
      Setting setting = choice.setting;
      for (size_t i = 0; i < setting.size(); ++i) setting[i] = (*pattern)[i] == kAny ? setting[i] : (*pattern)[i];
      closest = {differences(choice.setting, *pattern), family->objection(setting)};
    }
  }
  if (closest) message += fmt::format(": {}", closest->second);
  message += "\nThe choices here are:";
  for (const auto& family : families_) {
    message += fmt::format("\n  family={}", family->name());
    for (const auto& knob : knobs_.at(family.get()))
      message += fmt::format(" {}={}", knob.knob, fmt::join(knob.values, "|"));
  }
  throw UserError(message);
}

std::vector<size_t> StepSpace::neighbours(size_t choice, const SizePoint& point) const {
  constexpr int kMaxChanges = 3;
  const Choice& centre = choices_[choice];
  const std::vector<int> pattern(centre.setting.begin(), centre.setting.end());
  // For each knob and value: the fewest changes, then the lowest estimate.
  std::map<std::pair<size_t, int>, std::pair<int, size_t>> nearest;
  for (const Ranked& ranked : ranking(point)) {
    const Choice& other = choices_[ranked.choice];
    const int changes = other.family == centre.family ? differences(other.setting, pattern) : 0;
    if (changes == 0 || changes > kMaxChanges) continue;
    for (size_t knob = 0; knob < pattern.size(); ++knob) {
      if (other.setting[knob] == pattern[knob]) continue;
      const auto [entry, is_new] = nearest.try_emplace({knob, other.setting[knob]}, changes, ranked.choice);
      if (!is_new && changes < entry->second.first) entry->second = {changes, ranked.choice};
    }
  }
  // The two nearest values on each side, unless the model calls them hopeless.
  std::set<size_t> found;
  for (auto entry = nearest.begin(); entry != nearest.end(); ++entry) {
    const auto [knob, value] = entry->first;
    const auto middle = nearest.lower_bound({knob, pattern[knob]});
    const auto distance = value > pattern[knob] ? std::distance(middle, entry) + 1 : std::distance(entry, middle);
    if (distance <= 2 && estimate(entry->second.second, point) < 1.5 * estimate(choice, point))
      found.insert(entry->second.second);
  }
  return {found.begin(), found.end()};
}

}  // namespace tilewright::schedules
