// Keeps recent fixtures alive, since making one costs as much as dozens of trials.
#pragma once

#include <list>

#include "tuner/measure/fixture.h"

namespace tilewright::tuner {

class FixtureCache {
 public:
  FixtureCache(Rig& rig, ir::Operator op, Inputs inputs);

  // Valid until the next call.
  Fixture& at(const SizePoint& point, Layout layout);

 private:
  struct Entry {
    SizePoint point;
    Layout layout;
    double footprint;
    std::unique_ptr<Fixture> fixture;
  };

  Rig& rig_;
  ir::Operator op_;
  Inputs inputs_;
  double room_;
  std::list<Entry> entries_;  // The most recently used first.
  // They outlive their fixtures, being small and most of the cost.
  std::map<SizePoint, Examiner> examiners_;
};

}  // namespace tilewright::tuner
