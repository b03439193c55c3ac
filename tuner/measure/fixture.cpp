#include "tuner/measure/fixture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/ir/signature.h"
#include "tuner/common/time_sheet.h"
#include "tuner/common/work.h"

namespace tilewright::tuner {
namespace {

constexpr int kMaxCopies = 24;
// On a GPU, lines that a kernel streams past the cache displace no others, so that a short rotation stays partly
// cached.
constexpr double kHostCacheFills = 4;
constexpr double kGpuCacheFills = 16;
constexpr size_t kLargeOutputBytes = 65 << 20;
constexpr size_t kGlanceElements = 512;

int copies_to_fill_cache(const Rig& rig, double bytes) {
  const runtime::DeviceInfo& info = rig.device().info();
  const double fills = info.is_host() ? kHostCacheFills : kGpuCacheFills;
  const double needed = fills * static_cast<double>(info.cache_bytes) / std::max(bytes, 1.0);
  return static_cast<int>(std::clamp<double>(std::ceil(needed), 1, kMaxCopies));
}

// Results that all stay in a GPU's cache never cost their way to memory, which flatters kernels that stream their
// inputs past it. So they get several copies for each of the inputs' `copies`, unless they are too small to matter.
int laps_to_evict_results(const Rig& rig, int copies, double bytes) {
  const runtime::DeviceInfo& info = rig.device().info();
  const double needed = static_cast<double>(info.cache_bytes) / std::max(bytes, 1.0);
  if (info.is_host() || needed > 4 * kMaxCopies) return 1;
  return std::clamp(static_cast<int>(std::ceil(needed / copies)), 1, kMaxCopies / copies);
}

reference::ExpectedTensor glance_at(const reference::ExpectedTensor& expected) {
  reference::ExpectedTensor few{expected.parameter, expected.name, expected.type, expected.shape, {}};
  const size_t count = std::min(kGlanceElements, expected.elements.size());
  for (size_t i = 0; i < count; ++i) {
    few.elements.push_back(expected.elements[i * (expected.elements.size() - 1) / std::max<size_t>(count - 1, 1)]);
  }
  return few;
}

}  // namespace

Fixture::Fixture(Rig& rig, const ir::Operator& op, const reference::Arguments& timed, Layout layout,
                 const Examiner* examiner)
    : rig_(rig), op_(op), examiner_(examiner), point_(timed.sizes) {
  const reference::Arguments checked = examiner ? examiner->checked_arguments(timed) : timed;
  for (int parameter = 0; parameter < ir::parameter_count(op); ++parameter) {
    const ir::Tensor& declared = op.tensors[parameter];
    const reference::HostTensor& contents = timed.tensors[parameter];
    plan::Operand& scalar = scalars_.emplace_back(plan::Operand::integer_scalar(0));
    if (declared.role == ir::Role::Scalar) {
      if (!contents.is_present()) continue;
      scalar = is_float(declared.type) ? plan::Operand::real_scalar(contents.real_at(0))
                                       : plan::Operand::integer_scalar(contents.integer_at(0));
      continue;
    }
    const std::vector<int64_t> shape = stored_shape(declared.type, ir::shape_at(op, parameter, point_));
    tensors_.try_emplace(parameter, rig, declared.type, shape, layout, contents);
    if (checked.tensors[parameter].data() != contents.data())
      stand_ins_.try_emplace(parameter, rig, declared.type, shape, layout, checked.tensors[parameter]);
    if (declared.role == ir::Role::InOut) inout_.push_back(parameter);
    if (is_written(declared.role)) written_.insert(parameter);
  }
  add_operands(0, 0);
  checked_operands_ = operands_[0];
  for (const auto& [parameter, tensor] : stand_ins_) checked_operands_[parameter] = tensor.operand(0);
}

double Fixture::footprint(const Rig& rig, const ir::Operator& op, const SizePoint& point) {
  const double bytes = parameter_bytes(op, point);
  return bytes * (1 + copies_to_fill_cache(rig, bytes));
}

void Fixture::add_operands(int read_copy, int written_copy) {
  std::vector<plan::Operand>& operands = operands_.emplace_back(scalars_);
  for (const auto& [parameter, tensor] : tensors_)
    operands[parameter] = tensor.operand(written_.contains(parameter) ? written_copy : read_copy);
}

runtime::Call Fixture::call(int copy) const {
  return {.sizes = point_, .operands = copy == kChecked ? checked_operands_ : operands_[copy], .stream = rig_.stream()};
}

int Fixture::rotation() {
  if (!has_rotation_) {
    double bytes = 0;
    double written_bytes = 0;
    for (const auto& [parameter, tensor] : tensors_) bytes += static_cast<double>(tensor.image_bytes());
    for (int parameter : written_) written_bytes += static_cast<double>(tensors_.at(parameter).image_bytes());
    const int copies = copies_to_fill_cache(rig_, bytes);
    const int calls = copies * laps_to_evict_results(rig_, copies, written_bytes);
    for (auto& [parameter, tensor] : tensors_) tensor.add_copies((written_.contains(parameter) ? calls : copies) - 1);
    for (int call = 1; call < calls; ++call) add_operands(call % copies, call);
    has_rotation_ = true;
  }
  return static_cast<int>(operands_.size());
}

void Fixture::reset(uint8_t poison) {
  for (auto& [parameter, tensor] : tensors_) tensor.reset(0, poison);
  for (auto& [parameter, tensor] : stand_ins_) tensor.reset(0, poison);
}

void Fixture::undo_drift() {
  for (int parameter : inout_) {
    for (int copy = 0; copy < operands_.size(); ++copy) tensors_.at(parameter).reset(copy);
  }
}

Fixture::Inspection Fixture::inspect(const reference::Expectation& expectation, bool thorough) const {
  const Activity activity("inspecting outputs");
  Inspection inspection;
  for (const reference::ExpectedTensor& all : expectation) {
    if (!written_.contains(all.parameter)) continue;
    const GuardedTensor& tensor = (stand_ins_.contains(all.parameter) ? stand_ins_ : tensors_).at(all.parameter);
    const bool whole = thorough || tensor.image_bytes() <= kLargeOutputBytes;
    const reference::ExpectedTensor few = whole ? reference::ExpectedTensor() : glance_at(all);
    const reference::ExpectedTensor& expected = whole ? all : few;
    GuardedTensor::Readback found = tensor.read(expected, whole);
    if (found.wrote_outside) return {fmt::format("it wrote outside '{}'", all.name), true, {}};
    const reference::Comparison comparison = reference::compare_gathered(expected, found.gathered);
    if (inspection.mistake.empty()) inspection.mistake = comparison.message;
    if (!found.poisoned.empty()) inspection.poisoned[all.name] = std::move(found.poisoned);
  }
  return inspection;
}

}  // namespace tilewright::tuner
