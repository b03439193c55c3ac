// Compiles schedules, runs them and compares the results with the reference.
#pragma once

#include "compiler/reference/host_tensor.h"
#include "runtime/launch/device.h"
#include "schedules/space.h"
#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

// With no device, the code is only compiled and assembled.
struct Bench {
  Target target;
  runtime::Device* device = nullptr;
};

Problem problem_of(const Case& example, const Target& target);

// Checks the case's own configurations, the general one, and up to `limit` that between them vary each knob.
void check_case(const Case& example, const Bench& bench, int limit);

// Checks a random schedule of a random operator, or of its gradient.
void check_random_case(uint64_t seed, const Bench& bench);

// An integer from the environment, so that a longer run needs no other build.
int setting(const char* name, int otherwise);

}  // namespace tilewright::test_support
