// Streams, graphs and contexts on a real GPU.
#include <thread>

#include "runtime/cuda/driver.h"
#include "runtime/launch/device.h"
#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/gpu_stream.h"
#include "tests/runtime/support/scale_call.h"
#include "tests/runtime/support/stored_model.h"

namespace tilewright::test {
namespace {

constexpr int kCount = 4096;
constexpr size_t kBytes = kCount * sizeof(float);

// A call in the GPU's memory, with a stream of its own.
class GpuCall : public ScaleCall {
 public:
  GpuCall(runtime::Device& device, float scale)
      : ScaleCall(kCount, tw::gpu()), device_(device), x_(device.allocate(kBytes)), y_(device.allocate(kBytes)) {
    factor = scale;
    device.upload(x_.get(), x.data(), kBytes);
    device.upload(y_.get(), y.data(), kBytes);
    arguments[0].data = x_.get();
    arguments[2].data = y_.get();
  }

  void capture(const tw::Operator& op, const GpuStream& on, const tw::CallOptions& options = {}) {
    stream.capture(on.get(), [&] { op.launch(arguments, on.get(), options); });
  }

  bool is_scaled_twice() {
    device_.download(y.data(), y_.get(), kBytes);
    return y == x_times(factor * factor);
  }

  GpuStream stream;

 private:
  runtime::Device& device_;
  runtime::Buffer x_;
  runtime::Buffer y_;
};

class RuntimeOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (cuda::device_count() == 0) GTEST_SKIP() << "no GPU";
    device_ = runtime::open_gpu(0);
    const runtime::DeviceInfo& info = device_->info();
    database_.add(on_gpu(scale_tuning({twice_scaled()}), info.model, runtime::concat("sm_", info.capability)));
    op_.emplace(tw::Database(database_.path()).open("scale"));
  }

  ScratchDatabase database_;
  std::unique_ptr<runtime::Device> device_;
  std::optional<tw::Operator> op_;
};

TEST_F(RuntimeOnGpu, ABoundModelIsCapturedAtItsFirstCall) {
  constexpr int kLayers = 200;
  const std::string target = runtime::concat("sm_", device_->info().capability);
  database_.add(stack_pieces(device_->info().model, target));
  database_.add(model_tuning(stack_model(kLayers), target));
  StackCall call(kLayers, kCount, kCount, tw::gpu());
  std::vector<runtime::Buffer> memory;
  const auto to_gpu = [&](std::vector<float>& values) {
    DLTensor tensor = call.view(values);
    tensor.data = memory.emplace_back(device_->allocate(kBytes)).get();
    device_->upload(tensor.data, values.data(), kBytes);
    return tensor;
  };
  const tw::Weights weights(tw::gpu());
  for (int i = 0; i < kLayers; ++i) weights.add(runtime::concat("layers.", i, ".w"), to_gpu(call.weights[i]));
  weights.add_zeros("total", {tw::dtype_of<float>(), 1, {kCount}});
  const tw::Operator bound = tw::Database(database_.path()).open("stack").bind(weights);

  const std::vector<DLTensor> arguments = {to_gpu(call.x), to_gpu(call.z), tw::scalar(call.factor), to_gpu(call.y),
                                           to_gpu(call.u)};
  GpuStream stream;
  stream.capture(stream.get(), [&] { bound.launch(arguments, stream.get()); });
  for (const bool replays : {true, false}) {
    device_->fill(arguments[3].data, 0, kBytes, stream.get());
    replays ? stream.replay() : bound.launch(arguments, stream.get());
    device_->download(call.y.data(), arguments[3].data, kBytes);
    device_->download(call.u.data(), arguments[4].data, kBytes);
    EXPECT_TRUE(call.is_right()) << replays;
  }
}

TEST_F(RuntimeOnGpu, TwoStreamsRunOneOperator) {
  GpuCall first(*device_, 2);
  GpuCall second(*device_, 3);
  for (int round = 0; round < 200; ++round) {
    op_->launch(first.arguments, first.stream.get());
    op_->launch(second.arguments, second.stream.get());
  }
  EXPECT_TRUE(first.is_scaled_twice());
  EXPECT_TRUE(second.is_scaled_twice());
}

TEST_F(RuntimeOnGpu, TheFirstCallMayBeCapturedAndGraphsRunSideBySide) {
  GpuCall first(*device_, 2);
  GpuCall second(*device_, 3);
  first.capture(*op_, first.stream);
  second.capture(*op_, first.stream);
  EXPECT_FALSE(first.is_scaled_twice());
  for (int round = 0; round < 1000; ++round) {
    first.stream.replay();
    second.stream.replay();
  }
  EXPECT_TRUE(first.is_scaled_twice());
  EXPECT_TRUE(second.is_scaled_twice());
}

TEST_F(RuntimeOnGpu, AGraphUsesTheCallersWorkspace) {
  GpuCall call(*device_, 2);
  const runtime::Buffer workspace = device_->allocate(kBytes);
  tw::CallOptions options;
  options.workspace = workspace.get();
  options.workspace_bytes = kBytes;
  call.capture(*op_, call.stream, options);
  call.stream.replay();
  EXPECT_TRUE(call.is_scaled_twice());
  device_->download(call.y.data(), workspace.get(), kBytes);
  EXPECT_EQ(call.y, call.x_times(2));
}

TEST_F(RuntimeOnGpu, AThreadWithoutAContextLaunchesOnTheDefaultStream) {
  GpuCall call(*device_, 2);
  std::jthread([&] { EXPECT_NO_THROW(op_->launch(call.arguments)); }).join();
  EXPECT_TRUE(call.is_scaled_twice());
}

TEST_F(RuntimeOnGpu, MoreMemoryThanTheCardHasIsRefused) {
  EXPECT_FAILURE(device_->allocate(2 * device_->info().memory_bytes), TW_OUT_OF_MEMORY, "which has");
}

}  // namespace
}  // namespace tilewright::test
