// A hand-made model, over kernels that both the host and a GPU have:
//
//   stack(x[n], z[m], factor, inout total[n], const layers_0_w[n], const layers_1_w[n], ...) -> (y[n], u[m])
//   y = x + (w0 + w1 + w1) + w2 + ..., where the bracket is prepared; total += y; u = factor^4 * z
#pragma once

#include <tilewright/tilewright.hpp>

#include "tests/runtime/support/stored_examples.h"

namespace tilewright::test {

inline constexpr const char* kAddPiece = "add__00000000000000aa";

plan::Model stack_model(int layers, const std::string& name = "stack");

// For sizes from 1 to 4096, on the host or on that model of GPU.
std::vector<Tuning> stack_pieces(const std::string& gpu = "", const std::string& target = "host");
Tuning model_tuning(const plan::Model& model, const std::string& target = "host");

// The tensors of one call, in host memory whatever device they claim. Weight i holds i + 1 throughout.
struct StackCall {
  StackCall(int layers, int64_t rows, int64_t others, DLDevice place = tw::kCpu);
  StackCall(const StackCall&) = delete;

  DLTensor view(std::vector<float>& values);
  std::vector<DLTensor> all_arguments();
  // Those that are left when the weights are bound, but not `total`.
  std::vector<DLTensor> open_arguments() {
    return {view(x), view(z), tw::scalar(factor), view(total), view(y), view(u)};
  }
  // Under the names `layers.0.w` and so on.
  tw::Weights weight_set();
  bool is_right() const;

  DLDevice device;
  int64_t n;
  int64_t m;
  float factor = 2;
  std::vector<float> x, z, total, y, u;
  std::vector<std::vector<float>> weights;
};

}  // namespace tilewright::test
