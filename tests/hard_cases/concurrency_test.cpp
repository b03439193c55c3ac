// Operators whose blocks meet in a workspace or a cluster, run side by side.
#include <thread>

#include "tests/hard_cases/on_each_device.h"
#include "tests/hard_cases/stored_case.h"
#include "tests/runtime/support/gpu_stream.h"

namespace tilewright::test_support {
namespace {

const std::vector<Case> kConcurrentCases = {
    {"SplitInTheWorkspace", "matmul", {{"m", {16}}, {"k", {1024}}, {"n", {128}}}, "", {"parts=4,split=workspace"}},
    {"SplitInACluster", "quant_matmul", {{"m", {16}}, {"k", {1024}}, {"n", {128}}}, "", {"parts=4,split=cluster"}},
    {"Streamed", "matmul", {{"m", {16}}, {"k", {1024}}, {"n", {128}}}, "", {"split=stream"}},
    {"SplitSweep",
     "attention",
     {{"b", {1}}, {"h", {2}}, {"g", {1}}, {"s", {1}}, {"t", {256}}, {"d", {32}}, {"w", {32}}},
     "",
     {"layout=fused,tile_n=64,parts=4"}},
    {"Scatter", "segment_sum", {{"n", {2000}}, {"f", {8}}, {"g", {100}}}, "", {"family=sorted"}},
};

// A call with inputs and, on a GPU, a stream of its own.
struct Caller {
  Caller(const StoredCase& stored, const Case& example, size_t seed)
      : call(stored, arguments_of(example, stored.space.problem().op, seed)) {
    if (!stored.bench.target.is_host()) stream.emplace();
  }

  void launch() const { call.launch(stream ? stream->get() : nullptr); }

  StoredCall call;
  std::optional<test::GpuStream> stream;
};

int rounds() { return setting("TILEWRIGHT_TEST_ROUNDS", 1000); }

using TwoCallers = OnEachDevice;

TEST_P(TwoCallers, ShareAnOperatorFromItsFirstCall) {
  const StoredCase stored(example(), bench);
  const Caller callers[] = {{stored, example(), 0}, {stored, example(), 1}};
  std::vector<std::jthread> threads;
  for (const Caller& caller : callers) {
    threads.emplace_back([&] {
      for (int round = 0; round < rounds(); ++round) ASSERT_NO_THROW(caller.launch());
    });
  }
  threads.clear();
  for (const Caller& caller : callers) caller.call.expect_right_results();
}

INSTANTIATE_ON_EACH_DEVICE(TwoCallers, kConcurrentCases);

using TwoGraphs = OnEachDevice;

TEST_P(TwoGraphs, CaptureTheFirstCallAndReplaySideBySide) {
  const StoredCase stored(example(), bench);
  Caller callers[] = {{stored, example(), 0}, {stored, example(), 1}};
  const cuda::Stream capturing = callers[0].stream->get();
  for (Caller& caller : callers) caller.stream->capture(capturing, [&] { caller.call.launch(capturing); });
  for (int round = 0; round < rounds(); ++round) {
    for (const Caller& caller : callers) caller.stream->replay();
  }
  for (const Caller& caller : callers) caller.call.expect_right_results();
}

INSTANTIATE_ON(Gpu, TwoGraphs, kConcurrentCases);

}  // namespace
}  // namespace tilewright::test_support
