// A stream of the current context, and a graph to replay on it.
#pragma once

#include <functional>

#include "runtime/cuda/driver.h"

namespace tilewright::test {

class GpuStream {
 public:
  GpuStream() { cuda::check(cuda::driver().cuStreamCreate(&stream_, cuda::kNonBlockingStream), "create a stream"); }
  GpuStream(const GpuStream&) = delete;

  ~GpuStream() {
    if (graph_) cuda::driver().cuGraphExecDestroy(graph_);
    cuda::driver().cuStreamDestroy(stream_);
  }

  cuda::Stream get() const { return stream_; }

  // `on` may be another stream than this one.
  void capture(cuda::Stream on, const std::function<void()>& launch) {
    const cuda::Driver& driver = cuda::driver();
    cuda::check(driver.cuStreamBeginCapture(on, cuda::CaptureMode::Global), "begin a capture");
    launch();
    cuda::Graph captured = nullptr;
    cuda::check(driver.cuStreamEndCapture(on, &captured), "end the capture");
    cuda::check(driver.cuGraphInstantiateWithFlags(&graph_, captured, 0), "instantiate the graph");
    driver.cuGraphDestroy(captured);
  }

  void replay() const { cuda::check(cuda::driver().cuGraphLaunch(graph_, stream_), "replay the graph"); }

 private:
  cuda::Stream stream_ = nullptr;
  cuda::GraphExec graph_ = nullptr;
};

}  // namespace tilewright::test
