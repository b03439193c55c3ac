// Calls into fixtures/format1_gpu.db, which version 0.1.0 tuned on an H100 for m=1..24,k=512,n=256:
//
//   op product<W = f16>(x: f16[m, k], w: const W[k, n], factor: f32) -> (y: f16[m, n]) {
//     y[i, j] = sum[r < k](x[i, r] * w[r, j]) * factor
//   }
//
// Its winners use tensor cores: for sm_90a with tensor maps, in a cluster for f16 and through a workspace for i8;
// and for sm_80 with f16.
#pragma once

#include <string>
#include <vector>

#include "runtime/plan/element_type.h"

namespace tilewright::test {

struct OldProduct {
  std::string config;  // Of the variant that ran.
  std::vector<double> found;
  std::vector<double> expected;
};

// On GPU 0. Without `is_aligned`, only the general variant takes the call.
OldProduct run_old_product(const std::string& target, ElementType weights, bool is_aligned = true);

}  // namespace tilewright::test
