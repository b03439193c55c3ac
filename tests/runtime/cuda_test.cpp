// What the runtime asks of the CUDA driver, seen by a mock.
#include <thread>

#include "runtime/dispatch/operator.h"
#include "runtime/launch/device.h"
#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/formulas.h"
#include "tests/runtime/support/mock_driver.h"
#include "tests/runtime/support/scale_call.h"
#include "tests/runtime/support/stored_examples.h"

namespace tilewright::test {
namespace {

using namespace plan;
using testing::ElementsAre;
using testing::Pair;
using Attribute = cuda::LaunchAttribute::Id;

void* stream(uintptr_t number) { return reinterpret_cast<void*>(number << 8); }

// A cluster kernel that also takes a tensor map over x, and whether it may prefetch.
runtime::StoredKernel hopper_kernel() {
  runtime::StoredKernel kernel = twice_scaled();
  Launch& launch = kernel.plan.launches[1];
  launch.blocks = Formula::leaf(Formula::Kind::ResidentClusters) * number(10);
  launch.threads = 384;
  launch.cluster = 10;
  launch.shared_bytes = 200'000;
  launch.overlap = true;
  launch.arguments.push_back({.kind = Argument::Kind::TensorMap,
                              .pointer = {0},
                              .map = {4, {number(4), size(0) / number(4)}, {number(16)}, {4, 8}, 64}});
  launch.arguments.push_back({.kind = Argument::Kind::Int32, .value = Formula::leaf(Formula::Kind::PrefetchConst)});
  return kernel;
}

class Cuda : public testing::Test {
 protected:
  // Of the latest launch.
  struct Seen {
    cuda::LaunchConfig config;
    std::map<Attribute, uint32_t> attributes;
    void* source;
    cuda::TensorMap map;
    int prefetch;
  };

  Cuda() {
    reset_mock_driver();
    mock_.on_launch = [this](const cuda::LaunchConfig& config, void** arguments) {
      seen_ = {config, {}, *static_cast<void**>(arguments[0])};
      for (const auto& attribute : std::span(config.attributes, config.attribute_count)) {
        seen_.attributes[attribute.id] = attribute.value[0];
      }
      if (config.block[0] == 1) return;
      seen_.map = *static_cast<cuda::TensorMap*>(arguments[5]);
      seen_.prefetch = *static_cast<int32_t*>(arguments[6]);
    };
  }

  ~Cuda() override { EXPECT_EQ(mock_.live_resources, 0); }

  void store(const runtime::StoredKernel& kernel, const std::string& model = "Mock H100",
             const std::string& target = "sm_90a") {
    Tuning tuning = on_gpu(scale_tuning({kernel}), model, target);
    tuning.intervals[0].variants[0].code = {"cubin " + target.substr(3, 2), "ptx"};
    database_.add(tuning);
  }

  tw::Operator open(uint64_t flags = 0) {
    tw::OperatorOptions options;
    options.flags = flags;
    return tw::Database(database_.path()).open("scale", options);
  }

  void launch(const tw::Operator& op, void* on = nullptr, uint64_t flags = 0) const {
    tw::CallOptions options;
    options.flags = flags;
    op.launch(call_.arguments, on, options);
  }

  static cuda::Context current_context() {
    cuda::Context context = nullptr;
    cuda::driver().cuCtxGetCurrent(&context);
    return context;
  }

  MockDriver& mock_ = mock_driver();
  ScratchDatabase database_;
  ScaleCall call_{64, tw::gpu(0)};
  Seen seen_ = {};
};

TEST_F(Cuda, LaunchesAsThePlanSays) {
  store(hopper_kernel());
  launch(open(), stream(1));
  EXPECT_THAT(mock_.loaded_images, ElementsAre("cubin 90"));
  EXPECT_THAT(mock_.function_attributes, ElementsAre(Pair(cuda::FunctionAttribute::MaxDynamicSharedBytes, 200'000),
                                                     Pair(cuda::FunctionAttribute::NonPortableClusterSizeAllowed, 1)));
  EXPECT_THAT(seen_.config.grid, ElementsAre(20, 1, 1));
  EXPECT_THAT(seen_.config.block, ElementsAre(384, 1, 1));
  EXPECT_EQ(seen_.config.shared_bytes, 200'000);
  EXPECT_EQ(seen_.config.stream, stream(1));
  EXPECT_THAT(seen_.attributes,
              ElementsAre(Pair(Attribute::ClusterDimension, 10), Pair(Attribute::ProgrammaticStreamSerialization, 1)));
  EXPECT_EQ(seen_.prefetch, 0);
  EXPECT_THAT(mock_.encoded_maps, ElementsAre(testing::FieldsAre(2, call_.x.data(), ElementsAre(4, 16), ElementsAre(16),
                                                                 ElementsAre(4, 8), 2, 0)));
}

TEST_F(Cuda, FlagsTurnOverlapOffAndPrefetchOn) {
  store(hopper_kernel());
  launch(open(), nullptr, TW_NO_OVERLAP | TW_PREFETCH_CONST);
  EXPECT_THAT(seen_.attributes, ElementsAre(Pair(Attribute::ClusterDimension, 10)));
  EXPECT_EQ(seen_.prefetch, 1);
}

TEST_F(Cuda, TensorMapsAreCachedAndZeroWhereEmpty) {
  store(hopper_kernel());
  const tw::Operator op = open();
  launch(op);
  launch(op);
  EXPECT_EQ(mock_.encoded_maps.size(), 1);
  EXPECT_EQ(seen_.map.opaque[0], cuda::address_of(call_.x.data()));
  call_.n = 32;
  launch(op);
  EXPECT_THAT(mock_.encoded_maps.back().extents, ElementsAre(4, 8));
  call_.n = 3;
  launch(op);
  EXPECT_EQ(mock_.encoded_maps.size(), 2);
  EXPECT_THAT(seen_.map.opaque, testing::Each(0));
}

TEST_F(Cuda, AMapOfPixelsIsEncodedWithItsCornersAndSteps) {
  runtime::StoredKernel kernel = hopper_kernel();
  plan::TensorMap& map = kernel.plan.launches.back().arguments[5].map;
  map.extents = {number(4), size(0) / number(4), number(1)};
  map.byte_strides = {number(16), number(4096)};
  map.box = {4, 64};
  map.pixels = {{.lower = -1, .upper = -2, .step = 2}};
  store(kernel);
  const tw::Operator op = open();
  call_.n = 32;
  launch(op);
  ASSERT_EQ(mock_.encoded_maps.size(), 1);
  EXPECT_THAT(mock_.encoded_maps[0].box, ElementsAre(4, 64, uint32_t{0} - 1, uint32_t{0} - 2, 2));
  // No pixel lies between the corners.
  call_.n = 4;
  launch(op);
  EXPECT_THAT(seen_.map.opaque, testing::Each(0));
}

TEST_F(Cuda, ASiblingRunsTheCubinAndANewerCardThePtx) {
  store(strided_scale(), "Mock A100", "sm_80");
  EXPECT_FAILURE(launch(open()), TW_NOT_TUNED, "n=1..4096 for sm_80 on Mock A100");
  launch(open(TW_ALLOW_SIBLING_DEVICE));
  store(strided_scale(), "Mock H200");
  store(strided_scale(), "Mock A10", "sm_86");
  launch(open(TW_ALLOW_SIBLING_DEVICE));
  EXPECT_THAT(mock_.loaded_images, ElementsAre("ptx", "cubin 90"));
}

TEST_F(Cuda, HopperCodeIsNeverOfferedToAnotherArchitecture) {
  store(strided_scale());
  for (const int capability : {80, 100}) {
    mock_.gpus[0].capability = capability;
    EXPECT_FAILURE(launch(open(TW_ALLOW_SIBLING_DEVICE)), TW_NOT_TUNED, "for sm_90a");
  }
  EXPECT_FAILURE(open().launch(ScaleCall(4).arguments), TW_NOT_TUNED, "for sm_90a on Mock H100");
  EXPECT_FAILURE(open().prepare_all(tw::kCpu), TW_NOT_TUNED, "for sm_90a on Mock H100");
  EXPECT_FAILURE(open().prepare_all(tw::gpu(2)), TW_NO_DEVICE, "there is no GPU 2");
}

TEST_F(Cuda, ABlockThatCannotFitIsRefusedAtLoad) {
  runtime::StoredKernel kernel = strided_scale();
  kernel.plan.launches[0].threads = 2048;
  store(kernel);
  EXPECT_FAILURE(open().prepare_all(tw::gpu(0)), TW_DEVICE_FAILED, "no room");
}

TEST_F(Cuda, WorksInTheCallersContextsAndLeavesThemCurrent) {
  store(strided_scale());
  store(strided_scale(), "Mock A100", "sm_80");
  const tw::Operator op = open();
  for (const cuda::Context context : {make_mock_context(0), make_mock_context(0)}) {
    cuda::driver().cuCtxSetCurrent(context);
    launch(op);
    EXPECT_EQ(current_context(), context);
  }
  EXPECT_EQ(mock_.calls_by_name["cuDevicePrimaryCtxRetain"], 0);

  const cuda::Context before = current_context();
  op.launch(ScaleCall(4, tw::gpu(1)).arguments);
  op.launch(ScaleCall(4, tw::gpu(1)).arguments);
  EXPECT_EQ(current_context(), before);
  EXPECT_THAT(mock_.loaded_images, ElementsAre("cubin 90", "cubin 90", "cubin 80"));
}

TEST_F(Cuda, WaitsInTheContextThatItLaunchesIn) {
  store(strided_scale());
  runtime::Operator op(std::make_shared<runtime::Database>(database_.path()), "scale");
  const cuda::Context own = make_mock_context(0);
  cuda::driver().cuCtxSetCurrent(own);
  op.wait({kDLCUDA, 0}, nullptr);
  EXPECT_EQ(mock_.calls_by_name["cuStreamSynchronize"], 1);
  EXPECT_EQ(mock_.calls_by_name["cuDevicePrimaryCtxRetain"], 0);

  op.wait({kDLCUDA, 1}, nullptr);
  EXPECT_EQ(mock_.calls_by_name["cuDevicePrimaryCtxRetain"], 1);
  EXPECT_EQ(current_context(), own);
}

TEST_F(Cuda, ManagedMemoryGoesToTheGpuOfTheOtherTensors) {
  store(strided_scale(), "Mock A100", "sm_80");
  const tw::Operator op = open();
  for (const int managed : {0, 2}) {
    ScaleCall call(4, tw::gpu(1));
    call.arguments[managed].device = {kDLCUDAManaged, 0};
    EXPECT_NO_THROW(op.launch(call.arguments));
    call.arguments[2 - managed].device = tw::kCpu;
    EXPECT_FAILURE(op.launch(call.arguments), TW_INVALID_ARGUMENT, "on one device");
  }
}

TEST_F(Cuda, APreparedLaunchOnlyLaunches) {
  store(hopper_kernel());
  const auto device = runtime::open_gpu(0);
  const tw::Operator op = open();
  op.prepare(call_.arguments, stream(1));
  EXPECT_EQ(mock_.calls_by_name["cuLaunchKernelEx"], 0);
  mock_.calls_by_name.clear();
  launch(op, stream(1));
  for (const auto& [name, count] : mock_.calls_by_name) {
    EXPECT_THAT(name, testing::Not(testing::ContainsRegex("Alloc|Module|Synchronize|Func")));
  }
  EXPECT_EQ(mock_.calls_by_name["cuLaunchKernelEx"], 2);
}

TEST_F(Cuda, StreamsAndGraphsNeverShareAWorkspace) {
  store(twice_scaled());
  const tw::Operator op = open();
  const auto workspace_on = [&](void* on) {
    launch(op, on);
    return seen_.source;
  };
  const void* first = workspace_on(stream(1));
  EXPECT_NE(workspace_on(stream(2)), first);
  EXPECT_EQ(workspace_on(stream(1)), first);

  const int kept = mock_.live_resources;
  mock_.capturing = {stream(1)};
  EXPECT_NE(workspace_on(stream(1)), first);
  EXPECT_EQ(mock_.live_resources, kept);

  for (int i = 3; i < 500; ++i) launch(op, stream(i));
  EXPECT_LT(mock_.live_resources, 100);
}

TEST_F(Cuda, ThreadsWithoutAContextShareAnOperator) {
  store(hopper_kernel());
  const tw::Operator op = open();
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int round = 0; round < 100; ++round) launch(op, stream(thread % 2));
      });
    }
  }
  EXPECT_EQ(mock_.calls_by_name["cuLaunchKernelEx"], 800);
  EXPECT_EQ(mock_.loaded_images.size(), 1);
}

TEST_F(Cuda, EachDriverCallMayFailWithoutALeakAndTheNextLaunchWorks) {
  store(hopper_kernel());
  const ScaleCall larger(128, tw::gpu(0));
  mock_.capturing = {stream(2)};
  const auto work = [&](const tw::Operator& op) {
    launch(op, stream(1));
    op.launch(larger.arguments, stream(1));
    launch(op, stream(2));
  };
  int total = 0;
  {
    const tw::Operator op = open();
    work(op);
    total = mock_.calls;
  }
  ASSERT_GT(total, 30);
  for (int failing = 1; failing <= total; ++failing) {
    {
      const tw::Operator op = open();
      mock_.calls = 0;
      mock_.failing_call = failing;
      EXPECT_FAILURE(work(op), TW_DEVICE_FAILED, "CUDA_ERROR_MOCK") << failing;
      EXPECT_NO_THROW(work(op)) << failing;
    }
    ASSERT_EQ(mock_.live_resources, 0) << failing;
  }
}

}  // namespace
}  // namespace tilewright::test
