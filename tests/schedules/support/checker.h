// Compiles schedules, runs them and compares the results with the reference.
#pragma once

#include <optional>

#include "compiler/reference/host_tensor.h"
#include "runtime/launch/device.h"
#include "schedules/space.h"
#include "tests/schedules/support/cases.h"
#include "tests/support/random_case.h"

namespace tilewright::test_support {

struct Bench {
  Target target;
  runtime::Device* device = nullptr;
  size_t configs_with_views = 1;  // Of a case's, the first so many have their siblings for views checked too.
  std::function<Compiled(const Space&, const Config&)> compile = [](const Space& space, const Config& config) {
    return space.compile(config);
  };
  bool checks_bounds = false;           // The device itself does, so tensors need no guard bands.
  bool runs_only_tensor_cores = false;  // Code without them is assembled, and taken to accept every call.
};

// Nothing where there is no GPU.
std::optional<Bench> gpu_bench();

Problem problem_of(const Case& example, const Target& target);
reference::Arguments arguments_of(const Case& example, const ir::Operator& op, size_t call);

// Up to `limit` configurations that between them vary each knob, the default first; the general one; and the case's
// own.
std::vector<Config> configs_of(const Case& example, const Space& space, int limit);

// Checks each configuration in each of the case's calls.
void check_configs(const Case& example, const Space& space, const std::vector<Config>& configs, const Bench& bench);
// Likewise for those of `configs_of`.
void check_case(const Case& example, const Bench& bench, int limit);
// Likewise, with configurations of one layout.
void check_fused_case(const Case& example, const Bench& bench, int limit, const std::string& layout = "fused");

// Checks a random schedule of a random operator, or of its gradient.
void check_random_case(uint64_t seed, const Bench& bench, const CaseOptions& options = {});

// An integer from the environment, so that a longer run needs no other build.
int setting(const char* name, int otherwise);

}  // namespace tilewright::test_support
