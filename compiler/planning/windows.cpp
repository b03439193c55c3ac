#include "compiler/planning/windows.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/masks.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

Expr offset_of(const Window& window) {
  return ir::rewrite(ir::substitute(window.position, {{window.reduction->id, ir::integer(0)}}), folded);
}

Bounds bounds_within(const Program& program, const Expr& reduction, const std::vector<ir::Loop>& loops) {
  Bounds bounds(program);
  bounds.bind(joined(loops, {{reduction->id, reduction->extent()}}));
  return bounds;
}

// The first axis of the reads that moves with the reduction's index, and is wanted.
std::optional<Window> find_window(const Program& program, const Expr& reduction, const std::vector<Expr>& reads,
                                  const std::function<bool(const Window&)>& is_wanted) {
  if (reduction->op == Op::Product || ir::is_arg_reduction(reduction->op)) return std::nullopt;
  for (const Expr& read : reads) {
    for (size_t axis = 0; axis < read->operands.size(); ++axis) {
      const Window window{reduction, read->operands[axis], program.tensor(read->id).shape[axis]};
      if (slope(window.position, reduction->id) == 1 && is_wanted(window)) return window;
    }
  }
  return std::nullopt;
}

bool has_zero_factor(const Expr& term) {
  return std::ranges::any_of(factors_of(term), [](const Expr& factor) { return is_number(factor, 0); });
}

// The `count` terms from `first` on, for all of which `inside` fails. Null if they add nothing.
Expr outside_of(const Program& program, const Expr& reduction, const Expr& inside, const Expr& first,
                const Expr& count) {
  const Expr emptied = ir::rewrite(reduction->term(), [&](const Expr& expr) {
    const bool is_zero = expr->op == Op::Read
                             ? contains(masks_of(in_range(expr->operands, program.tensor(expr->id).shape)), inside)
                             : expr->op == Op::Sum && expr->type == ElementType::F32 && has_zero_factor(expr->term());
    return is_zero ? ir::number(0, expr->type) : expr;
  });
  const Expr term = assuming({negated(inside)}, emptied);
  if (reduction->op == Op::Sum && has_zero_factor(term)) return nullptr;
  if (ir::uses_index(term, reduction->id)) {
    return ir::reduce(reduction->op, reduction->id, count,
                      ir::substitute(term, {{reduction->id, ir::index(reduction->id) + first}}));
  }
  return choose(less(ir::integer(0), count), reduction->op == Op::Sum ? term * ir::cast(term->type, count) : term,
                neutral_term(reduction->op));
}

}  // namespace

std::optional<Window> window_on_let(const Program& program, const Expr& reduction, const std::vector<ir::Loop>& loops,
                                    const std::set<int>& lets) {
  const auto is_let = [&](const Expr& expr) { return expr->op == Op::Read && lets.contains(expr->id); };
  return find_window(program, reduction, ir::outermost(reduction->term(), is_let), [&](const Window& window) {
    const Expr inside = bounds_within(program, reduction, loops).simplify(in_range({window.position}, {window.length}));
    const Masks bound = masks_of(less(ir::index(reduction->id), reduction->extent()));
    return !is_number(assuming(bound, inside), 1) || !offset_of(window)->free_indices.empty();
  });
}

std::optional<Window> window_on_keys(const Program& program, const Expr& reduction,
                                     const std::vector<ir::Loop>& loops) {
  std::vector<Expr> keys;
  for (const Expr& score : ir::outermost(reduction->term(), [](const Expr& e) { return ir::is_reduction(e->op); }))
    keys = joined(std::move(keys),
                  ir::outermost(score->term()->operands[1], [](const Expr& e) { return e->op == Op::Read; }));
  Bounds bounds(program);
  const auto is_row = [&](const ir::Loop& loop) {
    const auto uses_it = [&](const Expr& expr) { return ir::uses_index(expr, loop.index); };
    return bounds.most(loop.extent) > 1 && std::ranges::none_of(keys, uses_it) &&
           ir::any_node(reduction->term(),
                        [&](const Expr& expr) { return ir::is_reduction(expr->op) && uses_it(expr); });
  };
  if (std::ranges::any_of(loops, is_row)) return std::nullopt;
  return find_window(program, reduction, keys,
                     [](const Window& window) { return !offset_of(window)->free_indices.empty(); });
}

Expr inside_of(Program& program, const Window& window) {
  const Expr& reduction = window.reduction;
  const Expr offset = offset_of(window);
  const ir::Loop key = program.add_loop(least(offset + reduction->extent(), window.length));
  const Expr at = ir::index(key.index);
  const Expr moved = ir::replace_outermost(reduction->term(), [&](const Expr& expr) -> Expr {
    if (expr->type == ElementType::I64 && same_value(expr, window.position)) return at;
    return is_index(expr, reduction->id) ? at - offset : nullptr;
  });
  const Expr has_begun = is_number(offset, 0) ? ir::boolean(true) : less(offset - 1, at);
  return ir::reduce(reduction->op, key.index, key.extent, choose(has_begun, moved, neutral_term(reduction->op)));
}

Expr with_outside(const Program& program, const Window& window, const std::vector<ir::Loop>& loops, Expr inside) {
  const Expr& reduction = window.reduction;
  const Op op = reduction->op == Op::Sum ? Op::Add : reduction->op == Op::MaxOver ? Op::Max : Op::Min;
  const auto add = [&](const Expr& holds, const Expr& first, const Expr& count) {
    if (is_number(bounds_within(program, reduction, loops).simplify(holds), 1)) return;
    if (const Expr rest = outside_of(program, reduction, holds, first, count)) inside = ir::binary(op, inside, rest);
  };
  const Expr zero = ir::integer(0);
  const Expr beyond = greatest(window.length - offset_of(window), zero);
  add(less(ir::integer(-1), window.position), zero, least(zero - offset_of(window), reduction->extent()));
  add(less(window.position, window.length), beyond, reduction->extent() - beyond);
  return inside;
}

}  // namespace tilewright::planning
