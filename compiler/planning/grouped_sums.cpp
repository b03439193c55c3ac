// Products whose terms are the rows of a group, as in the gradient of each expert's weights.
#include <algorithm>

#include "compiler/ir/lines.h"
#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/sorted_rows.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;
using Loops = std::vector<ir::Loop>;

// Moves the sums around `term` to `loops`.
Expr within_sums(Expr term, Loops& loops) {
  for (; term->op == Op::Sum; term = Expr(term->term())) loops.push_back({term->id, term->extent()});
  return term;
}

std::optional<Contraction> product_along(const Program& program, const ir::Loop& row, const Expr& term,
                                         const Loops& loops) {
  const Expr sum = ir::reduce(Op::Sum, row.index, row.extent, term);
  auto product = match_contraction(program, sum, loops);
  // A row's own weight joins the first operand, which must not be the only one of 16 bits.
  if (!product) product = match_contraction(program, sum, {loops.rbegin(), loops.rend()});
  return product && is_half(product->type) ? product : std::nullopt;
}

// Tiles hold the terms as lines, so that those past the range can be cleared.
Expr stored_over_range(SortedRows& rows, const Contraction& product, const Expr& first, const Expr& length,
                       const Loops& loops, int line) {
  const Program& program = rows.program();
  Expr term = rows.range_marker(first, length);
  for (int side = 0; side < 2; ++side) {
    Expr operand = product.operands[side];
    const ir::Loop& axis = product.axes[side];
    if (!is_read(operand) || program.tensor(operand->id).type != product.type ||
        !is_index(operand->operands.back(), axis.index)) {
      Loops batches = loops_used(operand, loops);
      std::erase_if(batches, [&](const ir::Loop& loop) { return loop.index == axis.index; });
      operand = rows.stored("operand", operand, joined(joined({product.depth}, batches), {axis}), product.type);
    }
    term = term * operand;
  }
  const Expr sum = ir::on_line(ir::reduce(Op::Sum, product.depth.index, product.depth.extent, term), line);
  return rows.stored("grouped", sum, loops, ElementType::F32) * product.factor;
}

Expr stored_over_group(SortedRows& rows, const Sort& sort, const Contraction& product, const Expr& group,
                       const Loops& loops, int line) {
  const auto start_of = [&](const Expr& which) {
    return least(greatest(rows.program().read(sort.routing.starts, {which}), ir::integer(0)), sort.row.extent);
  };
  return stored_over_range(rows, product, start_of(group), start_of(group + 1) - start_of(group), loops, line);
}

Expr sum_where_key_matches(SortedRows& rows, const Expr& sum, const Loops& loops) {
  Loops items;
  const Expr term = within_sums(sum, items);
  if (term->op != Op::Where || term->operands[0]->op != Op::Equal || !is_number(term->operands[2], 0)) return nullptr;
  for (int side = 0; side < 2; ++side) {
    const Expr& key = term->operands[0]->operands[side];
    const Expr& group = term->operands[0]->operands[1 - side];
    if (group->op != Op::Index || !is_loop_of(loops, group->id) || !loops_used(key, loops).empty() || !has_read(key))
      continue;
    const Sort* sort = rows.sort_by(items, key, loops_used(group, loops)[0].extent, {}, true);
    if (!sort) continue;
    const Expr sorted = sort->sorted(ir::substitute(term->operands[1], {{group->id, key}}), items);
    if (const auto product = product_along(rows.program(), sort->row, sorted, loops))
      return stored_over_group(rows, *sort, *product, group, loops, ir::line_of(sum));
  }
  return nullptr;
}

// Both operands must be read at one position, so that the terms outside their common axis are zeros.
Expr sum_from_offset(SortedRows& rows, const Expr& sum, const Loops& loops) {
  Program& program = rows.program();
  Expr position;
  ir::Loop row;
  bool agree = true;
  const Expr term = replace_outermost(sum->term(), [&](const Expr& expr) -> Expr {
    if (!is_read(expr)) return nullptr;
    std::vector<Expr> at = expr->operands;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (!ir::uses_index(at[axis], sum->id)) continue;
      const Expr extent = program.tensor(expr->id).shape[axis];
      if (!position) std::tie(position, row) = std::pair(at[axis], program.add_loop(extent));
      agree = agree && same_value(at[axis], position) && same_value(extent, row.extent);
      at[axis] = ir::index(row.index);
    }
    return ir::with_operands(expr, at);
  });
  if (!position || !agree || slope(position, sum->id) != 1 || ir::uses_index(term, sum->id)) return nullptr;
  const Expr start = ir::rewrite(ir::substitute(position, {{sum->id, ir::integer(0)}}), folded);
  const auto is_zero_outside = [](const Expr& operand) {
    const auto is_other = [](const Expr& expr) { return expr->op != Op::Mul && expr->op != Op::Cast; };
    return std::ranges::all_of(outermost(operand, is_other), is_read);
  };
  const auto product = product_along(program, row, term, loops);
  if (!product || !std::ranges::all_of(product->operands, is_zero_outside)) return nullptr;

  const auto clamped = [&](const Expr& value) { return least(greatest(value, ir::integer(0)), row.extent); };
  const Expr end = start + least(greatest(sum->extent(), ir::integer(0)), ir::integer(plan::kMaxExtent));
  if (has_reduction(end) || !loops_used(end, {product->axes[0], product->axes[1]}).empty()) return nullptr;
  const Expr length = greatest(clamped(end) - clamped(start), ir::integer(0));
  return stored_over_range(rows, *product, clamped(start), length, loops, ir::line_of(sum));
}

// What a `for` adds to a box of its target, in terms of the target's own loops.
struct Patch {
  const Sort* sort;
  Expr group;
  Contraction product;
  std::vector<Expr> offsets;
  std::vector<Expr> lengths;
};

std::optional<Patch> patch_of(SortedRows& rows, const ir::Statement& loop, const Loops& own) {
  const Program& program = rows.program();
  if (loop.kind != ir::Statement::Kind::Accumulate || loop.value->type != ElementType::F32 ||
      !is_float(program.tensor(loop.target).type) || program.owners_read(loop).contains(program.owner(loop.target)) ||
      std::ranges::count_if(loop.indices, has_read) != 1) {
    return std::nullopt;
  }
  const size_t keyed = std::ranges::find_if(loop.indices, has_read) - loop.indices.begin();
  Patch patch{.group = ir::index(own[keyed].index),
              .offsets = std::vector(own.size(), ir::integer(0)),
              .lengths = extents_of(own)};
  Loops items = loop.loops;
  std::map<int, Expr> turn;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (axis == keyed) continue;
    const Expr& position = loop.indices[axis];
    const auto along =
        std::ranges::find_if(items, [&](const ir::Loop& item) { return slope(position, item.index) == 1; });
    if (along == items.end() || ir::uses_index(loop.indices[keyed], along->index)) return std::nullopt;
    patch.offsets[axis] = ir::rewrite(ir::substitute(position, {{along->index, ir::integer(0)}}), folded);
    patch.lengths[axis] = along->extent;
    if (!ir::is_size_expr(patch.offsets[axis]) || !ir::is_length(along->extent)) return std::nullopt;
    turn[along->index] = ir::index(own[axis].index) - patch.offsets[axis];
    items.erase(along);
  }
  Expr term = ir::substitute(loop.value, turn);
  Masks masks;
  for (; term->op == Op::Where && is_number(term->operands[2], 0); term = Expr(term->operands[1])) {
    if (has_reduction(term->operands[0]) || !loops_used(term->operands[0], own).empty()) return std::nullopt;
    masks = joined(masks, masks_of(term->operands[0]));
  }
  term = within_sums(term, items);
  patch.sort = own.size() > 2 ? rows.sort_by(items, loop.indices[keyed], own[keyed].extent, masks, true) : nullptr;
  if (!patch.sort) return std::nullopt;
  const auto product = product_along(program, patch.sort->row, patch.sort->sorted(term, items), own);
  if (!product) return std::nullopt;
  patch.product = *product;
  return patch;
}

// Neighbouring boxes with an operand in common are one product, as those of a gate and an up projection are.
bool join(Patch& patch, const Patch& next, const Loops& own) {
  const Contraction& other = next.product;
  Contraction& product = patch.product;
  if (next.sort != patch.sort || other.type != product.type || !ir::equal(other.factor, product.factor) ||
      !same_values(ir::indices_of({other.axes[0], other.axes[1]}),
                   ir::indices_of({product.axes[0], product.axes[1]}))) {
    return false;
  }
  const int side = ir::equal(other.operands[0], product.operands[0]) ? 1 : 0;
  const size_t along = std::ranges::find(own, product.axes[side].index, &ir::Loop::index) - own.begin();
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (axis != along &&
        !same_values({next.offsets[axis], next.lengths[axis]}, {patch.offsets[axis], patch.lengths[axis]})) {
      return false;
    }
  }
  const bool follows = same_value(patch.offsets[along] + patch.lengths[along], next.offsets[along]);
  const bool precedes = same_value(next.offsets[along] + next.lengths[along], patch.offsets[along]);
  if (!ir::equal(other.operands[1 - side], product.operands[1 - side]) || !(follows || precedes)) return false;
  const Patch& low = follows ? patch : next;
  const Patch& high = follows ? next : patch;
  product.operands[side] = choose(less(ir::index(own[along].index), high.offsets[along]), low.product.operands[side],
                                  high.product.operands[side]);
  patch.offsets[along] = low.offsets[along];
  patch.lengths[along] = patch.lengths[along] + next.lengths[along];
  return true;
}

bool holds_zeros(const Program& program, const ir::Statements& earlier, int tensor) {
  const auto last = std::find_if(earlier.rbegin(), earlier.rend(), [&](const ir::Statement& statement) {
    return program.owner(statement.target) == program.owner(tensor);
  });
  if (last == earlier.rend()) return program.tensor(tensor).role != ir::Role::InOut;
  return last->kind == ir::Statement::Kind::Define && is_number(last->value, 0);
}

}  // namespace

Expr sum_over_group(SortedRows& rows, const Expr& sum, const Loops& loops) {
  if (sum->op != Op::Sum || sum->type != ElementType::F32 || loops.size() < 3) return nullptr;
  return has_read(sum->extent()) ? sum_from_offset(rows, sum, loops) : sum_where_key_matches(rows, sum, loops);
}

size_t add_scattered_products(SortedRows& rows, std::span<const ir::Statement> loops) {
  if (loops[0].kind != ir::Statement::Kind::Accumulate) return 0;
  Program& program = rows.program();
  const int target = loops[0].target;
  const Loops own = program.loops_over(program.tensor(target).shape);
  std::optional<Patch> patch = patch_of(rows, loops[0], own);
  if (!patch) return 0;
  size_t taken = 1;
  // A narrow target is rounded after each `for`, but no element is in two of these.
  for (; taken < loops.size(); ++taken) {
    const std::optional<Patch> next = patch_of(rows, loops[taken], own);
    if (!next || !ir::equal(next->group, patch->group) || !join(*patch, *next, own)) break;
  }
  std::vector<Expr> within;
  within.reserve(own.size());
  for (size_t axis = 0; axis < own.size(); ++axis) within.push_back(ir::index(own[axis].index) - patch->offsets[axis]);
  Bounds bounds(program);
  bounds.bind(own);
  const Expr sum =
      stored_over_group(rows, *patch->sort, patch->product, patch->group, own, ir::line_of(loops[0].value));
  Expr value = choose(bounds.simplify(in_range(within, patch->lengths)), sum, ir::real(0, sum->type));
  if (!holds_zeros(program, rows.statements(), target)) value = program.read(target, indices_of(own)) + value;
  rows.append(program.define(target, own, value));
  return taken;
}

}  // namespace tilewright::planning
