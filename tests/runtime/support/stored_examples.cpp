#include "tests/runtime/support/stored_examples.h"

#include "host_kernels.h"
#include "tests/runtime/support/formulas.h"

namespace tilewright::test {
namespace {

using namespace plan;

constexpr int kX = 0;
constexpr int kFactor = 1;
constexpr int kY = 2;

// `scale` and `add` of host_kernels.c.
constexpr const char* kScalePtx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry scale(.param .u64 from, .param .s64 from_stride, .param .f32 factor, .param .u64 to,
                      .param .s64 to_stride) {
  .reg .u32 %block;
  .reg .s64 %offset, %step, %address;
  .reg .f32 %value, %factor;
  mov.u32 %block, %ctaid.x;
  mul.wide.u32 %offset, %block, 4;
  ld.param.u64 %address, [from];
  ld.param.s64 %step, [from_stride];
  mad.lo.s64 %address, %offset, %step, %address;
  ld.f32 %value, [%address];
  ld.param.f32 %factor, [factor];
  mul.f32 %value, %value, %factor;
  ld.param.u64 %address, [to];
  ld.param.s64 %step, [to_stride];
  mad.lo.s64 %address, %offset, %step, %address;
  st.f32 [%address], %value;
  ret;
}
.visible .entry add(.param .u64 a, .param .s64 a_stride, .param .u64 b, .param .u64 sum, .param .s32 may_prefetch) {
  .reg .u32 %block;
  .reg .s64 %offset, %step, %address;
  .reg .f32 %left, %right;
  mov.u32 %block, %ctaid.x;
  mul.wide.u32 %offset, %block, 4;
  ld.param.u64 %address, [a];
  ld.param.s64 %step, [a_stride];
  mad.lo.s64 %address, %offset, %step, %address;
  ld.f32 %left, [%address];
  ld.param.u64 %address, [b];
  add.s64 %address, %address, %offset;
  ld.f32 %right, [%address];
  add.f32 %left, %left, %right;
  ld.param.u64 %address, [sum];
  add.s64 %address, %address, %offset;
  st.f32 [%address], %left;
  ret;
}
)";

Launch scale_launch(int from, int to) {
  using Kind = Argument::Kind;
  const auto step = [](int tensor) { return tensor == Pointer::kWorkspace ? number(1) : stride(tensor, 0); };
  return {.entry = "scale",
          .blocks = size(0),
          .arguments = {{.kind = Kind::Pointer, .pointer = {from}},
                        {.kind = Kind::Int64, .value = step(from)},
                        {.kind = Kind::Scalar, .scalar = kFactor},
                        {.kind = Kind::Pointer, .pointer = {to}},
                        {.kind = Kind::Int64, .value = step(to)}}};
}

}  // namespace

Signature scale_signature() {
  return {"scale",
          {"n"},
          {{"x", Role::Input, ElementType::F32, {size(0)}},
           {"factor", Role::Scalar, ElementType::F32},
           {"y", Role::Output, ElementType::F32, {size(0)}}}};
}

runtime::StoredKernel strided_scale(const std::string& config) {
  return {
      config, {.launches = {scale_launch(kX, kY)}}, {{reinterpret_cast<const char*>(host_kernels), host_kernels_size}}};
}

runtime::StoredKernel dense_scale() {
  runtime::StoredKernel kernel = strided_scale("dense");
  kernel.plan.preconditions = {{equal(stride(kX, 0), number(1)), "x is dense"},
                               {equal(address(kX) % number(16), number(0)), "x is aligned to 16 bytes"}};
  return kernel;
}

runtime::StoredKernel twice_scaled() {
  runtime::StoredKernel kernel = strided_scale("twice");
  kernel.plan.workspace_bytes = size(0) * number(4);
  kernel.plan.launches = {scale_launch(kX, Pointer::kWorkspace), scale_launch(Pointer::kWorkspace, kY)};
  return kernel;
}

Tuning scale_tuning(std::vector<runtime::StoredKernel> variants) {
  return {scale_signature(), {{{{1, 4096}}, std::move(variants)}}};
}

Tuning on_gpu(Tuning tuning, const std::string& model, const std::string& target) {
  tuning.model = model;
  tuning.target = target;
  for (Interval& interval : tuning.intervals) {
    for (runtime::StoredKernel& variant : interval.variants) variant.code = {.ptx = kScalePtx};
  }
  return tuning;
}

}  // namespace tilewright::test
