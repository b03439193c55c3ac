// The schedules of one step, over all the families that match it.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "compiler/planning/steps.h"
#include "schedules/families/family.h"

namespace tilewright::schedules {

using Knobs = std::map<std::string, std::string>;

inline constexpr const char* kFamilyKnob = "family";

// A step may have millions of choices, so they are listed only to rank them or to complete a partial one.
class StepSpace {
 public:
  struct Choice {
    const Family* family;
    Setting setting;

    bool operator==(const Choice&) const = default;
  };

  struct Ranked {
    Choice choice;
    double microseconds;
  };

  StepSpace(const planning::Program& program, const planning::Step& step);

  const planning::Step& step() const { return step_; }
  bool is_served() const { return !families_.empty(); }

  // Those worth timing, the best first and then a varied order: near duplicates wait, and each family and each value of
  // a knob gets an early turn, since the model is least sure across them. Times carry those adjustments.
  const std::vector<Ranked>& shortlist(const SizePoint& point) const;
  double estimate(const Choice& choice, const SizePoint& point) const;

  void add_knobs(const Choice& choice, const std::string& prefix, Knobs& knobs) const;
  bool has_knob(const std::string& name) const;
  std::map<std::string, std::set<std::string>> knobs_by_family() const;
  // The best choice at `point` that agrees with `wanted`. A UserError says why there is none.
  Choice find(const Knobs& wanted, const SizePoint& point) const;
  // The best of those that agree with the most of it.
  Choice closest(const Knobs& wanted, const SizePoint& point) const;
  // The choices that differ from `choice` in one knob, with as few others changed as legality allows.
  std::vector<Choice> neighbours(const Choice& choice, const SizePoint& point) const;

 private:
  using Model = std::function<double(const Setting&)>;

  struct Member {
    const Family* family = nullptr;
    std::vector<Family::Choices> knobs;
    mutable std::once_flag is_listed;
    mutable std::vector<Setting> settings;

    const std::vector<Setting>& legal_settings() const;
  };

  struct AtPoint {
    std::map<const Family*, Model> models;
    std::map<std::pair<const Family*, Setting>, double> estimates;  // Those asked for singly.
    std::once_flag is_ranked;
    std::vector<Ranked> shortlist;
  };

  const Member& member(const Family* family) const;
  AtPoint& at(const SizePoint& point) const;
  std::vector<Ranked> contenders(const SizePoint& point) const;
  std::vector<Ranked> varied(const std::vector<Ranked>& contenders) const;
  // Nothing where every choice differs from `wanted` in more than `most` knobs.
  std::optional<Choice> nearest(const Knobs& wanted, const SizePoint& point, int most) const;
  [[noreturn]] void refuse(const Knobs& wanted, const SizePoint& point) const;

  std::string operator_name_;
  planning::Step step_;
  Families families_;
  std::vector<Member> members_;  // One for each family.
  mutable std::mutex mutex_;
  mutable std::map<SizePoint, AtPoint> points_;
};

}  // namespace tilewright::schedules
