// The schedules of one step, over all the families that match it.
#pragma once

#include <map>
#include <mutex>

#include "schedules/family.h"

namespace tilewright::schedules {

using Knobs = std::map<std::string, std::string>;

class StepSpace {
 public:
  struct Choice {
    const Family* family;
    Setting setting;
  };

  struct Ranked {
    size_t choice;
    double microseconds;
  };

  StepSpace(const planning::Program& program, const planning::Step& step);

  const Choice& operator[](size_t choice) const { return choices_[choice]; }
  // Every legal choice, lowest estimate first.
  const std::vector<Ranked>& ranking(const SizePoint& point) const;
  // Those worth timing, the best first and then a varied order: near duplicates wait, and each family and each value of
  // a knob gets an early turn, since the model is least sure across them. Times carry those adjustments.
  std::vector<Ranked> shortlist(const SizePoint& point) const;
  double estimate(size_t choice, const SizePoint& point) const;

  Knobs knobs_of(size_t choice) const;
  bool has_knob(const std::string& name) const;
  // The best choice at `point` that agrees with `wanted`. A UserError says why there is none.
  size_t find(const Knobs& wanted, const SizePoint& point) const;
  // The choices that differ from `choice` in one knob, with as few others changed as legality allows.
  std::vector<size_t> neighbours(size_t choice, const SizePoint& point) const;

 private:
  struct Costs {
    std::vector<Ranked> ranking;
    std::vector<double> by_choice;
  };

  const Costs& costs_at(const SizePoint& point) const;
  [[noreturn]] void refuse(const Knobs& wanted, const SizePoint& point) const;

  Families families_;
  std::map<const Family*, std::vector<Family::Choices>> knobs_;
  std::vector<Choice> choices_;
  std::map<const Family*, std::pair<size_t, size_t>> ranges_;  // Within `choices_`.
  mutable std::mutex mutex_;
  mutable std::map<SizePoint, Costs> costs_;
};

}  // namespace tilewright::schedules
