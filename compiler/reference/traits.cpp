#include "compiler/reference/traits.h"

#include <algorithm>

#include "compiler/reference/program.h"

namespace tilewright::reference {
namespace {

using ir::Op;

void add(std::set<int>& set, const auto& more) { set.insert(more.begin(), more.end()); }

// `traits` becomes zero wherever `factor` is, too.
void multiply_zeros(Traits& traits, const Traits& factor) {
  traits.is_zero |= factor.is_zero;
  traits.vanishes |= factor.vanishes;
  add(traits.thinned, factor.thinned);
}

// Zero only where both are.
Traits common_zeros(Traits a, const Traits& b) {
  if (a.is_zero) return b;
  if (b.is_zero) return a;
  a.vanishes &= b.vanishes;
  std::erase_if(a.thinned, [&](int slot) { return !b.thinned.contains(slot); });
  return a;
}

void note_copies(Traits& traits, const Step& index, double copies) {
  for (int slot : index.dependencies) {
    if (copies > traits.copies_along(slot)) traits.copies[slot] = copies;
  }
}

// Where `index` comes from a table, and may take `places` values.
void note_gather(Traits& traits, const Step& index, double places) {
  if (index.op == Op::Div && index.operands[1]->op == Op::Integer && !is_float(index.node->type))
    return note_gather(traits, *index.operands[0], places * static_cast<double>(index.operands[1]->constant.integer));
  for (size_t axis = 0; index.op == Op::Read && axis < index.operands.size(); ++axis)
    note_copies(traits, *index.operands[axis], static_cast<double>(index.source->shape[axis]) / std::max(places, 1.0));
}

// A value comes again only as often as all the floats that it is computed from do. A mask changes nothing.
std::map<int, double> common_copies(const Step& step) {
  std::map<int, double> copies;
  for (int slot : step.dependencies) {
    for (const Step* operand : step.operands) {
      if (!is_float(operand->node->type) || std::ranges::count(operand->dependencies, slot) == 0) continue;
      double& least = copies.try_emplace(slot, INFINITY).first->second;
      least = std::min(least, operand->traits.copies_along(slot));
    }
  }
  return copies;
}

Traits traits_of_read(const Step& read) {
  const Traits& source = read.source->traits;
  Traits traits{source.is_zero, source.vanishes};
  for (int axis = 0; axis < read.operands.size(); ++axis) {
    const Step& index = *read.operands[axis];
    const bool is_plain = index.op == Op::Index && !read.reads_own_loop;
    if (is_plain && source.thinned.contains(axis)) traits.thinned.insert(index.slot);
    if (!is_plain || source.irregular.contains(axis) || index.most_terms > read.source->shape[axis])
      add(traits.irregular, index.traits.irregular);
    if (source.independent.contains(axis)) add(traits.independent, index.dependencies);
    note_copies(traits, index, source.copies_along(axis));
    note_gather(traits, index, static_cast<double>(read.source->shape[axis]));
  }
  return traits;
}

}  // namespace

Traits traits_of(const Step& step) {
  if (step.op == Op::Integer) return {.is_zero = step.constant.integer == 0};
  if (step.op == Op::Index) return {.irregular = {step.slot}};
  if (step.op == Op::Read) return traits_of_read(step);
  Traits traits{.copies = common_copies(step)};
  const auto of = [&](size_t operand) -> const Traits& { return step.operands[operand]->traits; };
  switch (step.op) {
    case Op::Mul: multiply_zeros(traits, of(1)); [[fallthrough]];
    case Op::Div:
    case Op::Neg:
    case Op::Cast: multiply_zeros(traits, of(0)); break;
    case Op::Add:
    case Op::Sub: multiply_zeros(traits, common_zeros(of(0), of(1))); break;
    case Op::Where: multiply_zeros(traits, common_zeros(of(1), of(2))); break;
    case Op::Sum: multiply_zeros(traits, of(1)); break;
    default: break;
  }
  for (const Step* operand : step.operands) {
    add(traits.irregular, operand->traits.irregular);
    add(traits.independent, operand->traits.independent);
  }
  if (step.rules.operand_type) add(traits.independent, step.dependencies);
  for (std::set<int>* slots : {&traits.thinned, &traits.irregular, &traits.independent}) slots->erase(step.slot);
  return traits;
}

Traits traits_of(const Version& version) {
  const Traits& value = version.value->traits;
  Traits traits{value.is_zero, value.vanishes};
  for (int axis = 0; axis < version.shape.size(); ++axis) {
    const int slot = version.indices[axis]->op == Op::Index ? version.indices[axis]->slot : -1;
    if (value.thinned.contains(slot)) traits.thinned.insert(axis);
    if (value.irregular.contains(slot) || version.slices) traits.irregular.insert(axis);
    if (value.independent.contains(slot)) traits.independent.insert(axis);
    traits.copies[axis] = value.copies_along(slot);
  }
  if (!version.slices) return traits;
  Traits after_loop{.irregular = traits.irregular};
  multiply_zeros(after_loop, common_zeros(traits, version.previous->traits));
  return after_loop;
}

}  // namespace tilewright::reference
