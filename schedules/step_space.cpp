#include "schedules/step_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "compiler/config.h"
#include "compiler/error.h"
#include "compiler/reference/parallel.h"
#include "schedules/families/families.h"

namespace tilewright::schedules {
namespace {

constexpr int kAny = -1;
constexpr size_t kShortlistLength = 1000;
constexpr size_t kMostContenders = 20 * kShortlistLength;  // Of one family.
constexpr int64_t kSettingsPerTask = 8192;
// Left out: a setting that the model puts this far behind its family's best, and a family this far behind the best.
constexpr double kSettingSlack = 1.7;
constexpr double kFamilySlack = 6;
constexpr double kDuplicatePenalty = 0.03;
constexpr double kNeighbourSlack = 1.5;

struct Pattern {
  std::vector<int> positions;  // For each of a family's knobs, that of the wanted value.
  int missing = 0;             // Wanted knobs or values that the family does not have.
};

// Nothing where another family is wanted.
std::optional<Pattern> pattern_of(const Family& family, const std::vector<Family::Choices>& knobs,
                                  const Knobs& wanted) {
  Pattern pattern{std::vector<int>(knobs.size(), kAny)};
  for (const auto& [name, value] : wanted) {
    if (name == kFamilyKnob && value != family.name()) return std::nullopt;
    if (name == kFamilyKnob) continue;
    const auto knob = std::ranges::find(knobs, name, &Family::Choices::knob);
    if (knob == knobs.end() || std::ranges::count(knob->values, value) == 0) {
      ++pattern.missing;
    } else {
      pattern.positions[knob - knobs.begin()] = std::ranges::find(knob->values, value) - knob->values.begin();
    }
  }
  return pattern;
}

int differences(const Setting& setting, const std::vector<int>& pattern) {
  int count = 0;
  for (size_t i = 0; i < pattern.size(); ++i) count += pattern[i] != kAny && pattern[i] != setting[i] ? 1 : 0;
  return count;
}

Setting with_pattern(Setting setting, const std::vector<int>& pattern) {
  for (size_t i = 0; i < pattern.size(); ++i) setting[i] = pattern[i] == kAny ? setting[i] : pattern[i];
  return setting;
}

// The best of the legal settings that differ from a given one in few knobs.
class Repair {
 public:
  Repair(const Family& family, const std::vector<Family::Choices>& knobs,
         const std::function<double(const Setting&)>& model)
      : family_(family), knobs_(knobs), model_(model) {}

  // Changes as few knobs as it can, and never `held`.
  std::optional<std::pair<double, Setting>> of(Setting setting, size_t held) {
    constexpr int kMaxChanges = 2;
    best_.reset();
    for (int changes = 0; changes <= kMaxChanges && !best_; ++changes) vary(setting, held, 0, changes);
    return best_;
  }

 private:
  void vary(Setting& setting, size_t held, size_t first, int changes) {
    if (changes == 0) {
      if (family_.objection(setting)) return;
      if (const double time = model_(setting); !best_ || time < best_->first) best_ = {time, setting};
      return;
    }
    for (size_t knob = first; knob < knobs_.size(); ++knob) {
      const uint8_t own = setting[knob];
      for (size_t value = 0; knob != held && value < knobs_[knob].values.size(); ++value) {
        setting[knob] = value;
        if (value != own) vary(setting, held, knob + 1, changes - 1);
      }
      setting[knob] = own;
    }
  }

  const Family& family_;
  const std::vector<Family::Choices>& knobs_;
  const std::function<double(const Setting&)>& model_;
  std::optional<std::pair<double, Setting>> best_;
};

// The settings that are close to the best, and the best with each value of each knob, in ascending order.
std::vector<size_t> notable(const std::vector<Setting>& settings, const std::vector<double>& times, size_t knobs) {
  const double limit = kSettingSlack * std::ranges::min(times);
  std::vector<std::vector<size_t>> best_with(knobs, std::vector(UINT8_MAX + 1, SIZE_MAX));
  std::vector<size_t> found;
  for (size_t i = 0; i < settings.size(); ++i) {
    if (times[i] <= limit) found.push_back(i);
    for (size_t knob = 0; knob < best_with.size(); ++knob) {
      size_t& best = best_with[knob][settings[i][knob]];
      if (best == SIZE_MAX || times[i] < times[best]) best = i;
    }
  }
  if (found.size() > kMostContenders) {
    std::ranges::nth_element(found, found.begin() + kMostContenders, {},
                             [&](size_t i) { return std::pair(times[i], i); });
    found.resize(kMostContenders);
  }
  for (const std::vector<size_t>& by_value : best_with)
    std::ranges::copy_if(by_value, std::back_inserter(found), [](size_t i) { return i != SIZE_MAX; });
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace

StepSpace::StepSpace(const planning::Program& program, const planning::Step& step)
    : operator_name_(program.source().name),
      step_(step),
      families_(families_for(program, step)),
      members_(families_.size()) {
  for (size_t i = 0; i < families_.size(); ++i) {
    members_[i].family = families_[i].get();
    members_[i].knobs = families_[i]->choices();
    if (members_[i].knobs.size() > kMaxKnobs) throw InternalError(families_[i]->name() + " has too many knobs");
  }
}

const std::vector<Setting>& StepSpace::Member::legal_settings() const {
  std::call_once(is_listed, [&] { settings = family->legal_settings(); });
  return settings;
}

const StepSpace::Member& StepSpace::member(const Family* family) const {
  return *std::ranges::find(members_, family, &Member::family);
}

StepSpace::AtPoint& StepSpace::at(const SizePoint& point) const {
  const std::lock_guard lock(mutex_);
  AtPoint& there = points_[point];
  for (const auto& family : families_) {
    if (!there.models.contains(family.get())) there.models.emplace(family.get(), family->cost_at(point));
  }
  return there;
}

// Every candidate of an operator asks about every step, mostly about the same choice.
double StepSpace::estimate(const Choice& choice, const SizePoint& point) const {
  AtPoint& there = at(point);
  const std::pair key(choice.family, choice.setting);
  std::unique_lock lock(mutex_);
  if (const auto known = there.estimates.find(key); known != there.estimates.end()) return known->second;
  lock.unlock();
  const double time = there.models.at(choice.family)(choice.setting);
  lock.lock();
  return there.estimates[key] = time;
}

// Each family's notable settings, lowest estimate first.
std::vector<StepSpace::Ranked> StepSpace::contenders(const SizePoint& point) const {
  std::vector<Ranked> found;
  for (const Member& member : members_) {
    const std::vector<Setting>& settings = member.legal_settings();
    if (settings.empty()) continue;
    const Model& model = at(point).models.at(member.family);
    std::vector<double> times(settings.size());
    reference::parallel_for(std::ssize(settings), kSettingsPerTask, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) times[i] = model(settings[i]);
    });
    for (size_t i : notable(settings, times, member.knobs.size()))
      found.push_back({{member.family, settings[i]}, times[i]});
  }
  if (found.empty()) throw InternalError("no schedule serves a step of " + operator_name_);
  std::ranges::stable_sort(found, {}, &Ranked::microseconds);
  return found;
}

std::vector<StepSpace::Ranked> StepSpace::varied(const std::vector<Ranked>& contenders) const {
  const double best = contenders[0].microseconds;
  std::set<const Family*> families_seen;
  std::set<std::tuple<const Family*, size_t, int>> values_seen;
  std::map<std::pair<const Family*, Setting>, int> duplicates;
  std::vector<Ranked> pioneers;
  std::vector<Ranked> others;
  for (const auto& [choice, time] : contenders) {
    if (time > kFamilySlack * best) break;
    const auto& [family, setting] = choice;
    const bool is_leader = families_seen.insert(family).second;
    const std::vector<Family::Choices>& knobs = member(family).knobs;
    bool has_new_value = false;
    Setting major = setting;
    for (size_t i = 0; i < knobs.size(); ++i) {
      has_new_value = values_seen.insert({family, i, setting[i]}).second || has_new_value;
      if (knobs[i].is_minor) major[i] = 0;
    }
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

const std::vector<StepSpace::Ranked>& StepSpace::shortlist(const SizePoint& point) const {
  AtPoint& there = at(point);
  std::call_once(there.is_ranked, [&] { there.shortlist = varied(contenders(point)); });
  return there.shortlist;
}

void StepSpace::add_knobs(const Choice& choice, const std::string& prefix, Knobs& knobs) const {
  const std::vector<Family::Choices>& choices = member(choice.family).knobs;
  knobs.emplace(prefix + kFamilyKnob, choice.family->name());
  for (size_t i = 0; i < choices.size(); ++i)
    knobs.emplace(prefix + choices[i].knob, choices[i].values[choice.setting[i]]);
}

bool StepSpace::has_knob(const std::string& name) const {
  return name == kFamilyKnob || std::ranges::any_of(members_, [&](const Member& member) {
           return std::ranges::find(member.knobs, name, &Family::Choices::knob) != member.knobs.end();
         });
}

std::map<std::string, std::set<std::string>> StepSpace::knobs_by_family() const {
  std::map<std::string, std::set<std::string>> all;
  for (const Member& member : members_) {
    std::set<std::string>& names = all[member.family->name()];
    for (const Family::Choices& knob : member.knobs) names.insert(knob.knob);
  }
  return all;
}

std::optional<StepSpace::Choice> StepSpace::nearest(const Knobs& wanted, const SizePoint& point, int most) const {
  if (wanted.empty()) return shortlist(point)[0].choice;
  std::optional<Choice> best;
  std::pair<int, double> best_score = {most, INFINITY};
  for (const Member& member : members_) {
    const auto pattern = pattern_of(*member.family, member.knobs, wanted);
    if (!pattern || pattern->missing > most) continue;
    const std::vector<int>& positions = pattern->positions;
    if (wanted.contains(kFamilyKnob) && std::ranges::count(positions, kAny) == 0) {
      const Setting setting = with_pattern({}, positions);
      if (!member.family->objection(setting)) return Choice{member.family, setting};
      if (most == 0) continue;
    }
    const Model& model = at(point).models.at(member.family);
    for (Setting setting : member.legal_settings()) {
      for (size_t i = 0; i < positions.size(); ++i) {
        if (member.knobs[i].is_tweak && positions[i] != kAny) setting[i] = positions[i];
      }
      const int changes = pattern->missing + differences(setting, positions);
      if (changes > best_score.first) continue;
      if (const std::pair score(changes, model(setting)); !best || score < best_score) {
        best = {member.family, setting};
        best_score = score;
      }
    }
  }
  return best;
}

StepSpace::Choice StepSpace::find(const Knobs& wanted, const SizePoint& point) const {
  const std::optional<Choice> found = nearest(wanted, point, 0);
  if (!found) refuse(wanted, point);
  return *found;
}

StepSpace::Choice StepSpace::closest(const Knobs& wanted, const SizePoint& point) const {
  // To agree with none of it is no reason to prefer a family.
  const std::optional<Choice> found = nearest(wanted, point, static_cast<int>(wanted.size()) - 1);
  return found ? *found : shortlist(point)[0].choice;
}

void StepSpace::refuse(const Knobs& wanted, const SizePoint& point) const {
  std::string message = fmt::format("--config: no schedule has {}", Config{wanted}.text());
  // The reason against the legal setting that comes closest, with the wanted values put in.
  const char* reason = nullptr;
  std::pair<int, double> closest = {INT32_MAX, 0};
  for (const Member& member : members_) {
    const auto pattern = pattern_of(*member.family, member.knobs, wanted);
    if (!pattern || pattern->missing > 0) continue;
    const Model& model = at(point).models.at(member.family);
    for (const Setting& legal : member.legal_settings()) {
      const int changes = differences(legal, pattern->positions);
      if (changes > closest.first || std::pair(changes, model(legal)) >= closest) continue;
      closest = {changes, model(legal)};
      reason = member.family->objection(with_pattern(legal, pattern->positions));
    }
  }
  if (reason) message += fmt::format(": {}", reason);
  message += "\nThe choices here are:";
  for (const Member& member : members_) {
    message += fmt::format("\n  family={}", member.family->name());
    for (const auto& knob : member.knobs) message += fmt::format(" {}={}", knob.knob, fmt::join(knob.values, "|"));
  }
  throw UserError(message);
}

// Of each knob, the two nearest values on each side that can be made legal, unless the model calls them hopeless.
std::vector<StepSpace::Choice> StepSpace::neighbours(const Choice& choice, const SizePoint& point) const {
  const auto& [family, centre] = choice;
  const std::vector<Family::Choices>& knobs = member(family).knobs;
  const Model& model = at(point).models.at(family);
  const double limit = kNeighbourSlack * model(centre);
  Repair repair(*family, knobs, model);
  std::vector<Choice> found;
  for (size_t knob = 0; knob < knobs.size(); ++knob) {
    for (int direction : {-1, 1}) {
      Setting moved = centre;
      for (int value = centre[knob] + direction, left = 2;
           left > 0 && value >= 0 && value < std::ssize(knobs[knob].values); value += direction) {
        moved[knob] = value;
        const auto repaired = repair.of(moved, knob);
        if (!repaired) continue;
        --left;
        const Choice near{family, repaired->second};
        if (repaired->first < limit && std::ranges::count(found, near) == 0) found.push_back(near);
      }
    }
  }
  return found;
}

}  // namespace tilewright::schedules
