// Launching on the CPU.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "runtime/launch/executable.h"
#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/scale_call.h"
#include "tests/runtime/support/stored_model.h"

namespace {

thread_local int allocations = 0;

}  // namespace

// The sanitizers bring their own allocator.
#if !defined(TILEWRIGHT_SANITIZED)
void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace tilewright::test {
namespace {

class Host : public testing::Test {
 protected:
  tw::Operator store(const runtime::StoredKernel& kernel) {
    database_.add(scale_tuning({kernel}));
    return tw::Database(database_.path()).open("scale");
  }

  ScratchDatabase database_;
};

TEST_F(Host, APreparedModelAllocatesNothingEvenAtOtherSizes) {
  database_.add(stack_pieces());
  database_.add(model_tuning(stack_model(200)));
  StackCall large(200, 8, 64);
  StackCall small(200, 8, 5);
  const tw::Operator bound = tw::Database(database_.path()).open("stack").bind(large.weight_set());
  const std::vector<DLTensor> calls[] = {large.open_arguments(), small.open_arguments()};
  bound.prepare(calls[0]);
  const int before = allocations;
  for (const std::vector<DLTensor>& arguments : calls) bound.launch(arguments);
  EXPECT_EQ(allocations, before);
  EXPECT_TRUE(large.is_right() && small.is_right());
}

TEST_F(Host, RunsEveryBlockOnce) {
  const tw::Operator op = store(twice_scaled());
  for (const int n : {1, 2, 3, 17, 1000, 4096, 5}) {
    ScaleCall call(n);
    op.launch(call.arguments);
    EXPECT_EQ(call.y, call.x_times(4));
  }
}

TEST_F(Host, ThreadsShareAnOperatorFromItsFirstCall) {
  const tw::Operator op = store(twice_scaled());
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&op, thread] {
      for (int round = 1; round <= 100; ++round) {
        ScaleCall call(thread * round);
        call.factor = thread;
        op.launch(call.arguments);
        ASSERT_EQ(call.y, call.x_times(thread * thread));
      }
    });
  }
}

TEST_F(Host, APreparedLaunchNeitherAllocatesNorReadsTheDatabase) {
  const tw::Operator op = store(twice_scaled());
  ScaleCall call(100);
  const int at_first = allocations;
  op.prepare(call.arguments);
  if (allocations == at_first) GTEST_SKIP() << "allocations are not counted under a sanitizer";
  EXPECT_EQ(call.y[0], -1);
  database_.overwrite("");

  const int before = allocations;
  op.launch(call.arguments);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(call.y, call.x_times(4));
}

TEST_F(Host, UsesAndChecksTheCallersWorkspace) {
  const tw::Operator op = store(twice_scaled());
  alignas(256) float workspace[80] = {};
  ScaleCall call(4);
  EXPECT_EQ(op.select(call.arguments).workspace_bytes, 16);

  const auto launch_with = [&](void* memory, size_t bytes) {
    tw::CallOptions options;
    options.workspace = memory;
    options.workspace_bytes = bytes;
    op.launch(call.arguments, nullptr, options);
  };
  launch_with(workspace, 16);
  EXPECT_EQ(workspace[3], 8);
  EXPECT_FAILURE(launch_with(workspace, 15), TW_INVALID_ARGUMENT, "needs a workspace of 16 bytes");
  EXPECT_FAILURE(launch_with(workspace + 1, 64), TW_INVALID_ARGUMENT, "multiple of 256");
  call.arguments[0].data = workspace + 3;
  EXPECT_FAILURE(launch_with(workspace, 16), TW_INVALID_ARGUMENT, "the workspace overlaps x");
}

TEST_F(Host, AForkedChildCanLaunch) {
#if defined(TILEWRIGHT_SANITIZED)
  GTEST_SKIP() << "the sanitizers do not follow threads across a fork";
#endif
  const tw::Operator op = store(strided_scale());
  op.launch(ScaleCall(1000).arguments);
  const pid_t child = fork();
  if (child == 0) {
    ScaleCall call(1000);
    op.launch(call.arguments);
    _exit(call.y == call.x_times(2) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Host, FailuresOfCodeAreReported) {
  runtime::StoredKernel kernel = strided_scale();
  kernel.plan.launches[0].entry = "always_fails";
  EXPECT_FAILURE(store(kernel).launch(ScaleCall(64).arguments), TW_DEVICE_FAILED, "failed with code 7");
  kernel.plan.launches[0].entry = "absent";
  EXPECT_FAILURE(store(kernel).launch(ScaleCall(1).arguments), TW_DEVICE_FAILED, "cannot find the kernel absent");
}

// The second load reuses the first one's file descriptor, and must not be given its code.
TEST_F(Host, LoadedObjectsAreToldApart) {
  const auto host = runtime::open_host();
  const runtime::StoredKernel kernel = strided_scale();
  const runtime::Executable first(*host, scale_signature(), kernel.plan, kernel.code);
  EXPECT_FAILURE(runtime::Executable(*host, scale_signature(), kernel.plan, {"no shared object"}), TW_DEVICE_FAILED,
                 "cannot load a host kernel");
}

TEST_F(Host, RefusesMoreMemoryThanItHas) {
  EXPECT_FAILURE(runtime::open_host()->allocate(size_t{1} << 50), TW_OUT_OF_MEMORY, "which has");
}

}  // namespace
}  // namespace tilewright::test
