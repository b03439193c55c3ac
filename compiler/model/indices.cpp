#include "compiler/model/indices.h"

#include <algorithm>
#include <cmath>

#include "compiler/model/draft.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/masks.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;
using planning::constant_of;

// Within these, no coefficient overflows, and shared subexpressions cannot make a walk long.
constexpr int64_t kMaxCoefficient = int64_t{1} << 24;
constexpr int kMaxLinearDepth = 10;

bool is_small(int64_t value) { return value >= -kMaxCoefficient && value <= kMaxCoefficient; }

// Whether one of `orders` is `order`, however each is spelled. Data could make the two wrap differently.
bool has_order(const planning::Masks& orders, const Expr& order) {
  const auto room = [](const Expr& one) { return one->operands[1] - one->operands[0] - (one->op == Op::Less ? 1 : 0); };
  return planning::orders_integers(order) && !planning::has_read(order) &&
         std::ranges::any_of(orders, [&](const Expr& other) {
           return planning::orders_integers(other) && planning::same_value(room(other), room(order));
         });
}

}  // namespace

void Indices::Linear::add(const Expr& expr, int64_t factor, int depth) {
  const Op op = depth < kMaxLinearDepth && is_small(factor) ? expr->op : Op::Read;
  const auto& operands = expr->operands;
  if (op == Op::Integer && is_small(expr->integer)) {
    constant += factor * expr->integer;
    return;
  }
  if (op == Op::Neg) return add(operands[0], -factor, depth + 1);
  if (op == Op::Add || op == Op::Sub) {
    add(operands[0], factor, depth + 1);
    return add(operands[1], op == Op::Add ? factor : -factor, depth + 1);
  }
  for (int side = 0; op == Op::Mul && side < 2; ++side) {
    if (const auto by = constant_of(operands[side]); by && is_small(*by))
      return add(operands[1 - side], factor * *by, depth + 1);
  }
  const auto known = std::ranges::find_if(terms, [&](const auto& term) { return ir::equal(term.first, expr); });
  if (known == terms.end()) {
    if (factor != 0) terms.emplace_back(expr, factor);
  } else {
    known->second += factor;
    if (known->second == 0) terms.erase(known);
  }
}

// x / 8 * 8 + x % 8 is x.
void Indices::Linear::join_quotients() {
  for (const auto& [remainder, factor] : std::vector(terms)) {
    const int64_t length = remainder->op == Op::Mod ? constant_of(remainder->operands[1]).value_or(0) : 0;
    if (length <= 0 || !is_small(length) || !is_small(factor)) continue;
    const Expr quotient = remainder->operands[0] / length;
    const auto is_quotient = [&, wanted = factor * length](const auto& term) {
      return term.second == wanted && ir::equal(term.first, quotient);
    };
    if (std::erase_if(terms, is_quotient) == 0) continue;
    add(remainder, -factor);
    add(remainder->operands[0], factor);
  }
}

Expr Indices::Linear::written() const {
  Expr sum = ir::integer(0);
  for (const auto& [term, factor] : terms) sum = factor > 0 ? sum + term * factor : sum;
  if (constant > 0) sum = sum + constant;
  for (const auto& [term, factor] : terms) sum = factor < 0 ? sum - term * -factor : sum;
  return constant < 0 ? sum - -constant : sum;
}

Indices::Indices(const planning::Program& program, const ir::Statement& statement)
    : program_(program), bounds_(planning::bounds_in(program, statement)), loops_(statement.loops) {
  std::map<int, std::vector<Expr>> extents;
  for_each_node(statement, [&](const Expr& expr) {
    if (ir::is_reduction(expr->op)) add_distinct(extents[expr->id], expr->extent());
  });
  for (const auto& [index, found] : extents) {
    if (found.size() == 1) loops_.push_back({index, found[0]});
  }
}

bool Indices::cannot_wrap(const Expr& expr) { return bounds_.of(expr).within({INT64_MIN / 4, INT64_MAX / 4}); }

bool Indices::at_most(const Expr& a, const Expr& b, int gap) {
  if (!cannot_wrap(a) || !cannot_wrap(b)) return false;
  Linear room{{}, -gap};
  room.add(b, 1);
  room.add(a, -1);
  // An inner loop's extent may use the outer ones' indices.
  for (auto loop = loops_.rbegin(); loop != loops_.rend(); ++loop) {
    const auto term =
        std::ranges::find_if(room.terms, [&](const auto& one) { return is_index(one.first, loop->index); });
    if (term == room.terms.end() || term->second > 0 || constant_of(loop->extent) || !cannot_wrap(loop->extent))
      continue;
    const int64_t factor = term->second;
    room.terms.erase(term);
    room.add(loop->extent - 1, factor);
  }
  __int128 least = room.constant;
  for (const auto& [term, factor] : room.terms) {
    if (!cannot_wrap(term)) return false;
    least += static_cast<__int128>(factor) * (factor > 0 ? bounds_.of(term).min : bounds_.of(term).max);
  }
  return least >= 0;
}

// With 0 <= r < 8, (8 * q + r) / 8 is q and its remainder is r.
Expr Indices::divided(const Expr& expr) {
  const int64_t length = constant_of(expr->operands[1]).value_or(0);
  if (length <= 0 || !cannot_wrap(expr->operands[0])) return expr;
  Linear rest;
  rest.add(expr->operands[0], 1);
  Linear quotient{{}, plan::floor_div(rest.constant, length)};
  rest.constant = plan::floor_mod(rest.constant, length);
  for (const auto& [term, factor] : rest.terms) {
    if (factor % length == 0) quotient.add(term, factor / length);
  }
  std::erase_if(rest.terms, [&](const auto& term) { return term.second % length == 0; });
  const Expr remainder = rest.written();
  if (!bounds_.of(remainder).within({0, length - 1})) return expr;
  return expr->op == Op::Div ? quotient.written() : remainder;
}

// where(i < 1, -1, i - 1) is i - 1. Prepending a value to a range leaves this.
Expr Indices::without_first_case(const Expr& where) {
  const Expr& condition = where->operands[0];
  if (where->type != ElementType::I64 || condition->op != Op::Less || condition->operands[0]->op != Op::Index ||
      !is_unit(condition->operands[1])) {
    return where;
  }
  const auto at_first = [&](int branch) {
    return ir::rewrite(ir::substitute(where->operands[branch], {{condition->operands[0]->id, ir::integer(0)}}),
                       planning::folded);
  };
  return planning::same_value(at_first(1), at_first(2)) ? where->operands[2] : where;
}

// In `where(c < 32, a, b)`, each branch knows its own part of the range. That removes the guards of a shifted read.
Expr Indices::by_branch(const Expr& where) {
  const Expr& condition = where->operands[0];
  const auto end = condition->op == Op::Less ? constant_of(condition->operands[1]) : std::nullopt;
  const ir::Loop* loop = end ? loop_of(loops_, condition->operands[0]) : nullptr;
  if (!loop || is_in_branch_ || !is_small(*end)) return where;
  const planning::Interval whole = bounds_.of(condition->operands[0]);
  std::vector<Expr> operands = where->operands;
  is_in_branch_ = true;
  for (const int branch : {1, 2}) {
    bounds_.bind(loop->index, {branch == 1 ? whole.min : *end, branch == 1 ? *end - 1 : whole.max});
    operands[branch] = simplify(operands[branch]);
  }
  is_in_branch_ = false;
  bounds_.bind(loop->index, whole);
  return ir::with_operands(where, operands);
}

// A read out of range gives 0 by itself, and only a plain one can be a tensor core's operand.
Expr Indices::without_own_guard(const Expr& where) const {
  const Expr& read = where->operands[1];
  if (read->op != Op::Read || !planning::is_number(where->operands[2], 0) || std::signbit(where->operands[2]->real))
    return where;
  const planning::Masks own = planning::masks_of(planning::in_range(read->operands, program_.tensor(read->id).shape));
  const auto is_implied = [&](const Expr& condition) { return has_order(own, condition); };
  return std::ranges::all_of(planning::masks_of(where->operands[0]), is_implied) ? read : where;
}

Expr Indices::simplified(const Expr& expr) {
  if (expr->op == Op::Where) {
    if (Expr read = without_own_guard(expr); read != expr) return read;
    const Expr plain = without_first_case(expr);
    return plain == expr ? by_branch(expr) : plain;
  }
  if (expr->op == Op::Cast && expr->cast_type == ElementType::I64 && expr->operands[0]->op == Op::Integer)
    return ir::integer(expr->operands[0]->integer);
  if (expr->op == Op::Sum && constant_of(expr->term()) == 0) return expr->term();
  if (expr->operands.size() != 2 || expr->operands[0]->type != ElementType::I64) return expr;
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands[1];
  switch (expr->op) {
    case Op::Less: return at_most(a, b, 1) ? ir::boolean(true) : at_most(b, a, 0) ? ir::boolean(false) : expr;
    case Op::LessEqual: return at_most(a, b, 0) ? ir::boolean(true) : at_most(b, a, 1) ? ir::boolean(false) : expr;
    case Op::Equal:
    case Op::NotEqual:
      if (planning::same_value(a, b)) return ir::boolean(expr->op == Op::Equal);
      return at_most(a, b, 1) || at_most(b, a, 1) ? ir::boolean(expr->op == Op::NotEqual) : expr;
    case Op::Div:
    case Op::Mod: return divided(expr);
    case Op::Add:
    case Op::Sub: {
      Linear sum;
      sum.add(expr, 1);
      sum.join_quotients();
      const Expr shorter = sum.written();
      return node_count(shorter) + 1 < node_count(expr) ? shorter : expr;
    }
    default: return expr;
  }
}

bool Indices::is_inside(const Expr& read, const Expr& condition) {
  const planning::Masks known = planning::masks_of(condition);
  const Expr inside = simplify(planning::in_range(read->operands, program_.tensor(read->id).shape));
  return planning::is_number(inside, 1) ||
         std::ranges::all_of(planning::masks_of(inside), [&](const Expr& order) { return has_order(known, order); });
}

Expr Indices::simplify(const Expr& root) {
  return ir::rewrite(root, [&](const Expr& node) { return simplified(planning::folded(node)); });
}

}  // namespace tilewright::model
