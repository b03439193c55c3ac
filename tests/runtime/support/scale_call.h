// The tensors of one call of `scale`, in host memory whatever device they claim.
#pragma once

#include <numeric>
#include <tilewright/tilewright.hpp>

namespace tilewright::test {

struct ScaleCall {
  explicit ScaleCall(int64_t count, DLDevice device = tw::kCpu) : n(count), x(count), y(count, -1.0F) {
    std::iota(x.begin(), x.end(), 1.0F);
    arguments = {{x.data(), device, 1, tw::dtype_of<float>(), &n},
                 tw::scalar(factor),
                 {y.data(), device, 1, tw::dtype_of<float>(), &n}};
  }
  ScaleCall(const ScaleCall&) = delete;

  std::vector<float> x_times(float scale) const {
    std::vector<float> expected = x;
    for (float& value : expected) value *= scale;
    return expected;
  }

  int64_t n;
  float factor = 2;
  std::vector<float> x;
  std::vector<float> y;
  std::vector<DLTensor> arguments;
};

}  // namespace tilewright::test
