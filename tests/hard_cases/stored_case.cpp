#include "tests/hard_cases/stored_case.h"

#include <gtest/gtest.h>

#include "compiler/ir/signature.h"
#include "compiler/reference/compare.h"
#include "runtime/dispatch/dlpack.h"
#include "runtime/plan/evaluate.h"

namespace tilewright::test_support {

StoredCase::StoredCase(const Case& example, const Bench& on, bool takes_views)
    : bench(on), space(problem_of(example, on.target)), signature(ir::signature_of(space.problem().op)) {
  test::Interval interval;
  for (const SizeRange& range : space.problem().sizes) interval.bounds.push_back({range.min, range.max});
  const bool has_own = bench.target.capability == 90 && !example.configs.empty();
  std::vector<Config> configs = {space.complete(has_own ? Config::parse(example.configs[0]) : Config{})};
  if (takes_views) std::ranges::copy(space.for_views(configs[0]), std::back_inserter(configs));
  configs.push_back(space.general());
  for (const Config& config : configs) {
    const Compiled compiled = space.compile(config);
    interval.variants.push_back({config.text(), compiled.plan, compiled.code});
  }
  database_.add({.signature = signature,
                 .intervals = {interval},
                 .target = bench.target.name(),
                 .model = bench.device->info().model});
  op = tw::Database(database_.path()).open(signature.name);
}

StoredCall::StoredCall(const StoredCase& stored, reference::Arguments inputs, const std::map<int, Layout>& layouts)
    : stored_(stored), inputs_(std::move(inputs)) {
  const DLDevice device = stored.bench.target.is_host() ? tw::kCpu : tw::gpu();
  for (int i = 0; const plan::Parameter& parameter : stored.signature.parameters) {
    std::byte* given = inputs_.tensors[i].data();
    const DLDataType type = runtime::dl_type_of(parameter.type);
    if (parameter.role == plan::Role::Scalar) {
      arguments.push_back({given, tw::kCpu, 0, type});
    } else {
      const Placed& place =
          placed_
              .try_emplace(i, *stored.bench.device, parameter.type, plan::stored_shape(parameter, inputs_.sizes),
                           layouts.contains(i) ? layouts.at(i) : Layout::Dense, given)
              .first->second;
      arguments.push_back({place.data(), device, static_cast<int>(place.shape().size()), type,
                           const_cast<int64_t*>(place.shape().data()), const_cast<int64_t*>(place.strides().data())});
    }
    ++i;
  }
}

void StoredCall::expect_right_results() const {
  for (const reference::ExpectedTensor& expected : reference::expect(stored_.space.problem().op, inputs_)) {
    reference::HostTensor actual(expected.type, expected.shape);
    EXPECT_TRUE(placed_.at(expected.parameter).fetch(actual)) << "wrote outside " << expected.name;
    const reference::Comparison comparison = reference::compare(expected, actual);
    EXPECT_TRUE(comparison.passed()) << comparison.message;
  }
}

}  // namespace tilewright::test_support
