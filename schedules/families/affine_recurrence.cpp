#include "schedules/families/affine_recurrence.h"

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/recurrences.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

constexpr size_t kMaxNodes = 200;

// A narrow integer saturates at each step, which commutes only with a sum that never turns back.
bool only_grows(Bounds& bounds, Op combine, const Link& link) {
  return combine == Op::Add && is_number(link.scale, 1) && bounds.of(link.offset).within({0, INT32_MAX});
}

}  // namespace

std::optional<Affine> as_affine(const Expr& expr, const Expr& x) {
  const auto has_x = [&](const Expr& e) {
    return ir::reads_tensor(e, x->id) && ir::any_node(e, [&](const Expr& n) { return ir::equal(n, x); });
  };
  const Expr zero = ir::number(0, expr->type);
  if (!has_x(expr)) return Affine{ir::boolean(false), zero, expr};
  if (ir::equal(expr, x)) return Affine{ir::boolean(true), ir::number(1, expr->type), zero};
  const auto& operands = expr->operands;
  if (expr->op == Op::Where && !has_x(operands[0])) {
    const auto a = as_affine(operands[1], x);
    const auto b = as_affine(operands[2], x);
    if (!a || !b) return std::nullopt;
    const Expr scale = is_number(a->uses, 0)   ? b->scale
                       : is_number(b->uses, 0) ? a->scale
                                               : choose(operands[0], a->scale, b->scale);
    return Affine{choose(operands[0], a->uses, b->uses), scale, choose(operands[0], a->offset, b->offset),
                  a->adds || b->adds};
  }
  if (expr->op == Op::Neg) return as_affine(operands[0] * ir::number(-1, expr->type), x);
  if (expr->op < Op::Add || expr->op > Op::Div || has_x(operands[0]) == has_x(operands[1])) return std::nullopt;
  const int side = has_x(operands[0]) ? 0 : 1;
  const Expr& other = operands[1 - side];
  auto inner = as_affine(operands[side], x);
  if (!inner || (expr->op == Op::Div && (side == 1 || !is_float(expr->type)))) return std::nullopt;
  const auto with = [&](const Expr& part) {
    return folded(side == 0 ? ir::binary(expr->op, part, other) : ir::binary(expr->op, other, part));
  };
  if (expr->op == Op::Add || expr->op == Op::Sub) {
    inner->adds = true;
    if (expr->op == Op::Sub && side == 1) inner->scale = inner->scale * ir::number(-1, expr->type);
    inner->offset = expr->op == Op::Add && is_number(inner->offset, 0) ? other : with(inner->offset);
  } else {
    inner->scale = with(inner->scale);
    // An offset that is no term of the source must not meet an infinite factor.
    inner->offset = is_number(inner->offset, 0) ? choose(inner->uses, zero, with(zero)) : with(inner->offset);
  }
  return inner;
}

Links links_of(const Affine& step, Op combine) {
  const ElementType type = step.offset->type;
  const bool resets = !is_number(step.uses, 1);
  const bool scales = !is_number(step.scale, 1);
  if (!step.adds && (!resets || (scales && is_float(type)))) {
    const LinkAlgebra products(Op::Mul, type, resets, resets);
    return {products, choose_link(step.uses, {ir::number(1, type), step.scale}, {products.reset(), step.offset})};
  }
  const LinkAlgebra algebra(combine, type, resets || scales, resets);
  return {algebra,
          {resets ? choose(step.uses, step.scale + ir::number(0, type), algebra.reset()) : step.scale, step.offset}};
}

std::optional<Links> links_of(const Program& program, const Recurrence& recurrence, const ir::Loop& time) {
  const Expr& x = recurrence.previous;
  const ElementType type = x->type;
  const auto with_x = [&](const Expr& root, const Expr& value) {
    return ir::rewrite(root, [&](const Expr& e) {
      return is_read_of(e, x->id) && same_values(e->operands, x->operands) ? value : folded(e);
    });
  };
  Expr later = with_x(after_first_turn(program, recurrence.step, time), x);
  Op combine = Op::Add;
  if ((later->op == Op::Max || later->op == Op::Min) &&
      ir::equal(later->operands[0], x) != ir::equal(later->operands[1], x)) {
    combine = later->op;
    later = ir::binary(Op::Add, later->operands[0], later->operands[1]);
  }
  const auto affine = as_affine(later, x);
  if (!affine) return std::nullopt;
  auto [algebra, link] = links_of(*affine, combine);
  const Expr is_first = equals(ir::index(time.index), ir::integer(0));
  link = choose_link(is_first, {ir::number(1, type), with_x(recurrence.step, ir::number(0, type))}, link);

  const ElementType stored = program.tensor(x->id).type;
  if (is_integer(stored) && stored != ElementType::I64) {
    Bounds bounds(program);
    if (combine != Op::Max && combine != Op::Min && !only_grows(bounds, algebra.combine(), link)) return std::nullopt;
  }
  return Links{algebra, link};
}

std::optional<AffineRecurrence> match_affine_recurrence(const Program& program, const LoopStep& step) {
  const ir::Statement statement = as_assignment(program, step.statement);
  const LoopRoles roles = classify_loops(statement);
  const ir::Tensor& target = program.tensor(statement.target);
  if (roles.ordered.size() != 1 || !ir::is_size_expr(roles.ordered[0].extent) || target.type == ElementType::Bool ||
      has_reduction(statement.value) || node_count(statement.value) > kMaxNodes) {
    return std::nullopt;
  }
  const ir::Loop loop = roles.ordered[0];
  std::vector<Expr> sources = reads_of(statement, statement.target);
  std::erase_if(sources, [&](const Expr& read) { return same_values(read->operands, statement.indices); });
  if (sources.size() != 1) return std::nullopt;
  const Expr x = sources[0];

  std::optional<size_t> moving;
  for (size_t axis = 0; axis < statement.indices.size(); ++axis) {
    const Expr& position = statement.indices[axis];
    if (ir::reads_tensor(position, statement.target) || ir::reads_tensor(x->operands[axis], statement.target))
      return std::nullopt;
    if (!ir::uses_index(position, loop.index) && same_value(position, x->operands[axis])) continue;
    if (moving || std::abs(slope(position, loop.index).value_or(0)) != 1) return std::nullopt;
    moving = axis;
  }
  if (!moving) return std::nullopt;

  AffineRecurrence found{roles.independent, loop, Op::Add};
  const Expr& value = statement.value;
  const bool is_extreme = (value->op == Op::Max || value->op == Op::Min) &&
                          ir::equal(value->operands[0], x) != ir::equal(value->operands[1], x);
  auto affine = as_affine(is_extreme ? ir::binary(Op::Add, value->operands[0], value->operands[1]) : value, x);
  if (!affine) return std::nullopt;
  if (is_extreme) found.combine = value->op;
  const auto from_before = [&](const Expr& root) {
    return ir::rewrite(
        root, [&](const Expr& e) { return is_read_of(e, x->id) ? value_before(program, step, e->operands) : e; });
  };
  found.link = {from_before(affine->scale), from_before(affine->offset)};
  found.adds = affine->adds;
  found.uses_source = from_before(affine->uses);

  Bounds bounds(program);
  bounds.bind(statement.loops);
  if (is_integer(target.type) && target.type != ElementType::I64 && !only_grows(bounds, found.combine, found.link))
    return std::nullopt;

  const Expr& written = statement.indices[*moving];
  const Expr iteration = ir::index(loop.index);
  const int64_t direction = *slope(written, loop.index);
  found.source = (x->operands[*moving] - ir::substitute(written, {{loop.index, ir::integer(0)}})) * direction;
  found.source_is_written = both(in_range({found.source}, {iteration}), in_range(x->operands, target.shape));
  found.source_before = value_before(program, step, x->operands);

  // A scan needs every element but the last to be written, so that none is read as 0.
  const Expr last = ir::substitute(written, {{loop.index, loop.extent - 1}});
  const Expr start = ir::substitute(written, {{loop.index, ir::integer(0)}});
  const Expr top = target.shape[*moving] - 1;
  const auto is_small = [&](const Expr& gap) {
    return same_value(gap, ir::integer(0)) || same_value(gap, ir::integer(1)) || bounds.of(gap).min >= 0;
  };
  const bool stays_inside = is_small(direction > 0 ? start : last) && is_small(top - (direction > 0 ? last : start));
  bounds.bind(loop.index, {1, plan::kMaxExtent});
  found.is_scan = stays_inside && same_value(bounds.simplify(found.source), iteration - 1);
  return found;
}

}  // namespace tilewright::schedules
