// Where a tensor's elements lie, and what a strided one must satisfy.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/lowering/displaced.h"
#include "compiler/lowering/symbols.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/layout.h"

namespace tilewright::lowering {
namespace {

using plan::Formula;
using planning::AxisGroup;
using Kind = Formula::Kind;

constexpr int64_t kMaxTmaStrideBytes = int64_t{1} << 40;

Formula operator*(Formula a, Formula b) { return Formula::binary(Kind::Multiply, std::move(a), std::move(b)); }
Formula equals(Formula a, Formula b) { return Formula::binary(Kind::Equal, std::move(a), std::move(b)); }
Formula either(Formula a, Formula b) { return Formula::binary(Kind::Max, std::move(a), std::move(b)); }

Formula choose(const Formula& condition, const Formula& a, const Formula& b) {
  return Formula::binary(Kind::Add, b, condition * Formula::binary(Kind::Subtract, a, b));
}

// Whether `value` is a multiple of `multiple`, from `least` and below `limit`.
Formula is_step(const Formula& value, int64_t multiple, int64_t least, int64_t limit) {
  const Formula rounded = Formula::binary(Kind::Divide, value, Formula::constant(multiple));
  const Formula clamped =
      Formula::binary(Kind::Min, Formula::binary(Kind::Max, rounded, Formula::constant(least / multiple)),
                      Formula::constant(limit / multiple - 1));
  return equals(clamped * Formula::constant(multiple), value);
}

ir::Expr product_after(const std::vector<ir::Expr>& shape, size_t axis, size_t last) {
  return planning::product({shape.begin() + axis + 1, shape.begin() + last + 1});
}

Expr product_of(const std::vector<Expr>& factors, Type type) {
  Expr result = hi::make_one(type);
  for (const Expr& factor : factors) result *= Halide::cast(type, factor);
  return result;
}

}  // namespace

int Symbols::vector_units(int tensor) const { return kVectorBytes / unit_type(tensor).bytes(); }

// No more than a contiguous tensor's stride is known to have, so that one is taken too.
int Symbols::stride_multiple(int owner, size_t axis) const {
  if (program_.target.is_host()) return 1;
  const std::vector<ir::Expr> extents = planning::unit_shape(program_, owner);
  return std::gcd(planning::known_multiple(product_after(extents, axis, extents.size() - 1), size_multiples_),
                  vector_units(owner));
}

std::vector<Expr> Symbols::passed_stride(int owner, size_t axis) {
  const ir::Tensor& tensor = program_.tensor(owner);
  if (axis + 1 == tensor.shape.size()) return {};
  const int multiple = stride_multiple(owner, axis);
  const int64_t limit = plan::kMaxExtent * multiple;
  const Formula stride = Formula::leaf(Kind::Stride, owner, axis);
  conditions_[fmt::format("the stride of axis {} of {} is a multiple of {} and under {}", axis, tensor.name, multiple,
                          limit)] = is_step(stride, multiple, -limit, limit);
  return {multiple, formula(fmt::format("{}.stride{}", name(owner), axis),
                            Formula::binary(Kind::Divide, stride, Formula::constant(multiple)))};
}

std::vector<Expr> Symbols::stride_factors(int tensor, size_t axis) {
  const std::vector<ir::Expr> padded = planning::padded_shape(program_, tensor);
  std::vector<Expr> factors;
  size_t last = padded.size() - 1;
  if (program_.is_strided(tensor)) {
    const std::vector<AxisGroup> groups = planning::axis_groups(program_, tensor);
    const AxisGroup& group = *std::ranges::find_if(groups, [&](const AxisGroup& g) { return axis <= g.view.last; });
    factors = passed_stride(program_.owner(tensor), group.owner.last);
    last = group.view.last;
  }
  for (size_t inner = axis + 1; inner <= last; ++inner) factors.push_back(extent(padded[inner]));
  return factors;
}

Expr Symbols::offset(int tensor, const std::vector<Expr>& coordinates) {
  const Type type = Halide::Int(program_.is_shared(tensor) ? 32 : 64);
  const int owner = program_.owner(tensor);
  const auto is_displaced = [](const Expr& coordinate) { return corner_of(coordinate).defined(); };
  const auto is_scalar = [](const Expr& coordinate) { return coordinate.type().is_scalar(); };
  if (!program_.is_strided(tensor) && std::ranges::any_of(coordinates, is_displaced) &&
      std::ranges::all_of(coordinates, is_scalar)) {
    std::vector<Expr> corners;
    std::vector<Expr> steps;
    for (const Expr& coordinate : coordinates) {
      corners.push_back(is_displaced(coordinate) ? corner_of(coordinate) : coordinate);
      steps.push_back(is_displaced(coordinate) ? coordinate.as<hi::Call>()->args[0] - corners.back() : 0);
    }
    return opaque({offset(tensor, corners)}) + offset(tensor, steps);
  }
  Expr sum = hi::make_zero(type);
  const auto add_steps = [&](const Expr& count, const Expr& stride) {
    sum = sum + Halide::cast(type.with_lanes(count.type().lanes()), count) * stride;
  };
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    add_steps(coordinates[axis], program_.is_dense(tensor) ? product_of(stride_factors(tensor, axis), type)
                                                           : formula(fmt::format("{}.stride{}", name(owner), axis),
                                                                     Formula::leaf(Kind::Stride, owner, axis), type));
  }
  if (!program_.is_strided(tensor)) return sum;

  // A merged axis jumps a gap wherever an outer one of its parts advances.
  for (const AxisGroup& group : planning::axis_groups(program_, tensor)) {
    if (group.view.first < group.view.last) {
      even_stride(owner, group);
      continue;
    }
    const Expr& position = coordinates[group.view.first];
    const int lanes = position.type().lanes();
    const Type wrapping = Halide::UInt(32, lanes);
    Expr period = 1;
    for (size_t axis = group.owner.last; axis > group.owner.first; --axis) {
      const Expr length = shape(owner)[axis];
      period *= length;
      const Expr gap = product_of(passed_stride(owner, axis - 1), type) -
                       product_of(planning::joined(passed_stride(owner, axis), {length}), type);
      add_steps(Halide::cast(wrapping, position) / Halide::cast(wrapping, Halide::max(period, 1)), gap);
    }
  }
  return sum;
}

int Symbols::gap_multiple(int tensor) const {
  int multiple = vector_units(tensor);
  if (!program_.is_strided(tensor)) return multiple;
  for (const AxisGroup& group : planning::axis_groups(program_, tensor)) {
    if (group.merges()) multiple = std::gcd(multiple, stride_multiple(program_.owner(tensor), group.owner.last - 1));
  }
  return multiple;
}

// The runtime gives an axis of extent 1 a stride of its own choice, so such an axis does not count.
Formula Symbols::even_stride(int owner, const AxisGroup& group) {
  const std::vector<ir::Expr> extents = planning::unit_shape(program_, owner);
  const Formula one = Formula::constant(1);
  Formula stride = Formula::leaf(Kind::Stride, owner, group.owner.last);
  for (size_t axis = group.owner.last; axis-- > group.owner.first;) {
    const Formula outer = Formula::leaf(Kind::Stride, owner, axis);
    const Formula count = ir::to_formula(product_after(extents, axis, group.owner.last));
    if (group.owner.last + 1 < extents.size()) stride = choose(equals(count, one), outer, stride);
    conditions_[fmt::format("axes {} to {} of {} have no gaps between them", axis, group.owner.last,
                            program_.tensor(owner).name)] =
        either(equals(ir::to_formula(extents[axis]), one), equals(outer, stride * count));
  }
  return stride;
}

void Symbols::rely_on_alignment(int tensor, int units) {
  aligned_.insert(program_.owner(tensor));
  if (gap_multiple(tensor) % (units > 0 ? units : vector_units(tensor)) == 0) return;
  for (const AxisGroup& group : planning::axis_groups(program_, tensor)) even_stride(program_.owner(tensor), group);
}

void Symbols::rely_on_whole_rows(int tensor) {
  if (program_.is_strided(tensor)) even_stride(program_.owner(tensor), planning::axis_groups(program_, tensor).back());
}

std::vector<Formula> Symbols::byte_strides(int tensor) {
  const std::vector<ir::Expr> padded = planning::padded_shape(program_, tensor);
  const ir::Expr bytes = ir::integer(unit_type(tensor).bytes());
  std::vector<Formula> strides;
  if (!program_.is_strided(tensor)) {
    for (size_t axis = 0; axis + 1 < padded.size(); ++axis)
      strides.push_back(ir::to_formula(bytes * product_after(padded, axis, padded.size() - 1)));
    return strides;
  }
  for (const AxisGroup& group : planning::axis_groups(program_, tensor)) {
    const Formula step = even_stride(program_.owner(tensor), group);
    for (size_t axis = group.view.first; axis <= group.view.last && axis + 1 < padded.size(); ++axis) {
      strides.push_back(step * ir::to_formula(bytes * product_after(padded, axis, group.view.last)));
      conditions_[fmt::format("the stride of axis {} of {} is a multiple of {} bytes, and not negative",
                              group.owner.last, program_.tensor(tensor).name, kVectorBytes)] =
          is_step(strides.back(), kVectorBytes, 0, kMaxTmaStrideBytes);
    }
  }
  return strides;
}

}  // namespace tilewright::lowering
