// Captures a launch in a CUDA graph. First, on the GPU: tilewright tune axpy.tw --shape n=1..4096 --db axpy.db
#include <cuda_runtime.h>

#include <cstdio>
#include <tilewright/tilewright.hpp>

static void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

int main(int argc, char** argv) try {
  const tw::Operator axpy = tw::Database(argc > 1 ? argv[1] : "axpy.db").open("axpy");

  float values[3][4] = {{1, 2, 3, 4}, {10, 20, 30, 40}};
  float* memory = nullptr;
  check(cudaMalloc(&memory, sizeof(values)));
  check(cudaMemcpy(memory, values, sizeof(values), cudaMemcpyHostToDevice));
  const auto row = [memory](int index) { return tw::Tensor(memory + 4 * index, {4}, tw::gpu(0)); };

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  axpy.launch({tw::scalar(2.0F), row(0), row(1), row(2)}, stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphLaunch(executable, stream));

  check(cudaMemcpy(values, memory, sizeof(values), cudaMemcpyDeviceToHost));
  std::printf("%g %g %g\n", values[2][0], values[2][1], values[2][2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
