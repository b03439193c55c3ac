// A bench whose GPU is the emulator.
#pragma once

#include "tests/emulator/emulator.h"
#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {

struct EmulatedBench : Bench {
  // With so few resident clusters, persistent blocks take several tasks even of a small problem.
  explicit EmulatedBench(const std::string& name, int resident_clusters = 3)
      : Bench{Target::parse(name)}, emulator(target, resident_clusters) {
    device = &emulator;
    compile = std::bind_front(&emulator::Emulator::compile, &emulator);
    configs_with_views = 0;
    checks_bounds = true;
  }
  EmulatedBench(const EmulatedBench&) = delete;

  emulator::Emulator emulator;
};

}  // namespace tilewright::test_support
