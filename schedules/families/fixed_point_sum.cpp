#include <bit>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/families/keyed_sum.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A sum whose largest term is infinite counts its infinities instead: the negative ones in multiples of this.
constexpr int64_t kNegativeInfinity = int64_t{1} << 32;

Expr wide(double value) { return ir::real(value, ElementType::F64); }
Expr wide(const Expr& value) { return ir::cast(ElementType::F64, value); }
Expr infinity() { return ir::real(INFINITY, ElementType::F32); }

// The least power of two above an f32, which is the last place of 2^53 times that number.
Expr power_of_two_above(const Expr& value) {
  const Expr shifted = wide(value) * wide(0x1p53);
  return (shifted + wide(value) * wide(1 + 0x1p-28)) - shifted;
}

}  // namespace

bool fits_fixed_point(const Program& program, const KeyedSum& sum) {
  return sum.term->type == ElementType::F32 && Bounds(program).most(sum.items.extent) <= kMaxFixedPointItems;
}

AtomicSum in_fixed_point(Program& program, const KeyedSum& sum, Place place) {
  const std::vector<Expr> shape = joined({sum.groups}, extents_of(sum.columns));
  const int largest = program.add_temporary("largest", ElementType::F32, shape, place);
  const int sums = program.add_temporary("sum", ElementType::I64, shape, place);
  const auto all = program.loops_over(shape);
  const std::vector<Store> zeros = {{largest, indices_of(all), ir::real(0, ElementType::F32)},
                                    {sums, indices_of(all), ir::integer(0)}};
  std::vector<Phase> phases = {{.spread = all, .stores = zeros}};

  const auto place_of = [columns = indices_of(sum.columns)](const Expr& group) { return joined({group}, columns); };
  const auto update = [&](int tensor, const Expr& value, Store::Mode mode) {
    const Store store{.tensor = tensor, .indices = place_of(sum.key), .value = value, .mode = mode};
    phases.push_back({.spread = joined({sum.items}, sum.columns), .stores = {store}});
  };
  update(largest, ir::unary(ir::Op::Abs, sum.term), Store::Mode::AtomicMax);
  const int fraction_bits = 63 - static_cast<int>(std::bit_width<uint64_t>(Bounds(program).most(sum.items.extent)));
  const auto last_place = [=](const Expr& top) { return power_of_two_above(top) * wide(std::exp2(-fraction_bits)); };
  const Expr top = program.read(largest, place_of(sum.key));
  const Expr infinities = choose(
      equals(sum.term, infinity()), ir::integer(1),
      choose(equals(sum.term, ir::unary(ir::Op::Neg, infinity())), ir::integer(kNegativeInfinity), ir::integer(0)));
  update(sums,
         choose(equals(top, infinity()), infinities, ir::cast(ElementType::I64, wide(sum.term) / last_place(top))),
         Store::Mode::AtomicAdd);

  const auto total_of = [=, &program](const Expr& group) {
    const Expr bound = program.read(largest, place_of(group));
    const Expr total = program.read(sums, place_of(group));
    const auto any = [](const Expr& count) {
      return choose(equals(count, ir::integer(0)), ir::real(0, ElementType::F32), infinity());
    };
    return choose(equals(bound, infinity()), any(total % kNegativeInfinity) - any(total / kNegativeInfinity),
                  ir::cast(ElementType::F32, wide(total) * last_place(bound)));
  };
  return {phases, total_of};
}

GroupTotal sum_in_fixed_point(Program& program, const KeyedSum& sum, Launches& launches) {
  const AtomicSum atomic = in_fixed_point(program, sum, Place::Workspace);
  for (const Phase& phase : atomic.phases)
    launches.push_back(launch_of(program, {phase.spread, {{.stores = phase.stores}}}));
  return atomic.total;
}

}  // namespace tilewright::schedules
