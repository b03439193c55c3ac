// Hand-made variants of `scale(x: f32[n], factor: f32) -> (y: f32[n])`, over a kernel that both the host and a GPU
// have.
#pragma once

#include "tests/runtime/support/scratch_database.h"

namespace tilewright::test {

plan::Signature scale_signature();

// y = factor * x, for any strides.
runtime::StoredKernel strided_scale(const std::string& config = "strided");
// The same, for a dense x at a multiple of 16 bytes.
runtime::StoredKernel dense_scale();
// y = factor * factor * x, in two launches through the workspace.
runtime::StoredKernel twice_scaled();

// On the host, for n from 1 to 4096.
Tuning scale_tuning(std::vector<runtime::StoredKernel> variants = {dense_scale(), strided_scale()});
// The same tuning with PTX for its code.
Tuning on_gpu(Tuning tuning, const std::string& model, const std::string& target);

}  // namespace tilewright::test
