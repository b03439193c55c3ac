#include "tuner/common/masks.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/integers.h"
#include "compiler/ir/signature.h"
#include "tuner/common/work.h"

namespace tilewright::tuner {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kSamples = 1024;
constexpr size_t kMaxConditionNodes = 64;
// The multiples of their roots spread samples evenly.
constexpr int kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19};

bool is_read(const Expr& expr) { return expr->op == Op::Read; }
bool has_data(const Expr& expr) { return ir::any_node(expr, is_read); }

// As `j < length[b]` does.
bool compares_index_with_data(const Expr& condition) {
  if (condition->op != Op::Less && condition->op != Op::LessEqual) return false;
  const auto is_position = [](const Expr& side) { return !has_data(side) && !side->free_indices.empty(); };
  return condition->operands[0]->type == ElementType::I64 && std::ranges::any_of(condition->operands, is_position) &&
         has_data(condition);
}

std::optional<double> constant_of(const Expr& expr) {
  if (expr->op == Op::Real) return expr->real;
  return expr->op == Op::Integer ? std::optional(static_cast<double>(expr->integer)) : std::nullopt;
}

}  // namespace

Masks::Masks(const ir::Operator& op, const SizePoint& point)
    : op_(op), point_(point), extents_(op.index_names.size(), 1) {
  for (const ir::Statement& statement : op.statements) {
    const bool is_only = !definitions_.contains(statement.target) && statement.kind == ir::Statement::Kind::Define &&
                         op.tensors[statement.target].role == ir::Role::Let;
    definitions_[statement.target] = is_only ? &statement : nullptr;
  }
  // In order, so that no search recurses through a long chain of definitions.
  for (const ir::Statement& statement : op.statements) gate_of(statement.value);
}

Mask Masks::open(const ir::Loop& loop, std::span<const Expr> body) {
  const Expr within = ir::binary(Op::Less, ir::index(loop.index), loop.extent);
  std::map<int, int64_t> first;
  std::map<int, int64_t> last;
  for (int outer : loop.extent->free_indices) {
    first[outer] = 0;
    last[outer] = static_cast<int64_t>(extents_[outer]) - 1;
  }
  const std::optional<int64_t> reach = std::max(evaluate(loop.extent, first), evaluate(loop.extent, last));
  extents_[loop.index] = reach ? std::max(static_cast<double>(*reach), 0.0) : reach_in_data(loop, body);
  if (!reach) return {within->free_indices, 0.5};
  return first.empty() ? Mask{} : where(within, true);
}

double Masks::reach_in_data(const ir::Loop& loop, std::span<const Expr> body) const {
  double reach = INFINITY;
  ir::for_each_node(body, [&](const Expr& read) {
    for (size_t axis = 0; is_read(read) && axis < read->operands.size(); ++axis) {
      const Expr& position = read->operands[axis];
      if (!ir::uses_index(position, loop.index)) continue;
      const auto length = static_cast<double>(ir::shape_at(op_, read->id, point_)[axis]);
      const std::vector<Expr> offsets = ir::outermost(position, is_read);
      if (ir::is_index(position, loop.index)) {
        reach = std::min(reach, length);
      } else if (position->op == Op::Div && ir::is_index(position->operands[0], loop.index)) {
        reach = std::min(reach, length * static_cast<double>(evaluate(position->operands[1], {}).value_or(1)));
      } else if (offsets.size() == 1 && !ir::uses_index(offsets[0], loop.index)) {
        // Packed runs share the axis. An offset for each element says nothing of how many there are.
        const double runs = std::max(element_count(op_, offsets[0]->id, point_), 1.0);
        reach = std::min(reach, runs < length ? 2 * length / runs : length);
      }
    }
  });
  return std::isfinite(reach) ? reach : 2;
}

double Masks::combinations(const std::vector<int>& indices) const {
  double count = 1;
  for (int index : indices) count *= extents_[index];
  return count;
}

// Nothing where it depends on data.
std::optional<int64_t> Masks::evaluate(const Expr& expr, const std::map<int, int64_t>& indices) const {
  if (expr->op == Op::Integer) return expr->integer;
  if (expr->op == Op::Size) return point_[expr->id];
  if (expr->op == Op::Index) return indices.contains(expr->id) ? std::optional(indices.at(expr->id)) : std::nullopt;
  const bool is_arithmetic = (expr->op >= Op::Add && expr->op <= Op::Abs) || ir::is_bitwise(expr->op);
  if (!is_arithmetic || expr->op == Op::Pow || expr->op == Op::Where || is_float(expr->type)) {
    return std::nullopt;
  }
  const std::optional<int64_t> a = evaluate(expr->operands[0], indices);
  if (expr->operands.size() == 1) {
    if (!a) return std::nullopt;
    return expr->op == Op::Not ? 1 - *a : expr->op == Op::Abs && *a > 0 ? *a : ir::compute(Op::Sub, 0, *a);
  }
  const std::optional<int64_t> b = evaluate(expr->operands[1], indices);
  if (expr->op == Op::And && (a == 0 || b == 0)) return 0;
  if (expr->op == Op::Or && (a == 1 || b == 1)) return 1;
  return a && b ? std::optional(ir::compute(expr->op, *a, *b)) : std::nullopt;
}

Mask Masks::where(const Expr& condition, bool truth) const {
  const std::vector<int>& indices = condition->free_indices;
  if (indices.empty() || indices.size() > std::size(kPrimes) || ir::node_count(condition) > kMaxConditionNodes)
    return {};
  if (compares_index_with_data(condition)) return {indices, 0.5};
  int possible = 0;
  std::map<int, int64_t> sample;
  for (int turn = 0; turn < kSamples; ++turn) {
    for (size_t i = 0; i < indices.size(); ++i) {
      const double place = std::fmod((turn + 0.5) * std::sqrt(kPrimes[i]), 1);
      sample[indices[i]] = static_cast<int64_t>(place * extents_[indices[i]]);
    }
    possible += evaluate(condition, sample).value_or(truth) == int64_t{truth} ? 1 : 0;
  }
  return {indices, static_cast<double>(std::max(possible, 1)) / kSamples};
}

Mask Masks::of_terms(const Expr& reduction) {
  const std::optional<Gate> gate = gate_of(reduction->term());
  const bool seeks_highest =
      reduction->op == Op::MaxOver || reduction->op == Op::ArgMax || reduction->op == Op::ArgMaxAt;
  const double identity = reduction->op == Op::Sum       ? 0
                          : reduction->op == Op::Product ? 1
                          : seeks_highest                ? -INFINITY
                                                         : INFINITY;
  return gate && gate->otherwise == identity ? where(gate->condition, gate->truth) : Mask{};
}

std::optional<Masks::Gate> Masks::gate_of(const Expr& expr) {
  if (const auto known = gates_.find(expr.get()); known != gates_.end()) return known->second;
  std::optional<Gate> gate = find_gate(expr);
  if (gate && ir::node_count(gate->condition) > kMaxConditionNodes) gate.reset();
  return gates_[expr.get()] = gate;
}

// Values that are not gated are taken to be finite, and factors of an infinity to be positive.
std::optional<Masks::Gate> Masks::find_gate(const Expr& expr) {
  const auto part = [&](size_t i) { return gate_of(expr->operands[i]); };
  const auto is_infinite = [](const std::optional<Gate>& gate) { return gate && std::isinf(gate->otherwise); };
  const auto absorbs = [&](const std::optional<Gate>& gate) {
    return is_infinite(gate) || (gate && gate->otherwise == 0);
  };
  switch (expr->op) {
    case Op::Where:
      if (const auto value = constant_of(expr->operands[2])) return Gate{expr->operands[0], true, *value};
      if (const auto value = constant_of(expr->operands[1])) return Gate{expr->operands[0], false, *value};
      return std::nullopt;
    case Op::Cast: return expr->operands[0]->type == ElementType::Bool ? Gate{expr->operands[0]} : part(0);
    case Op::Mul: return absorbs(part(0)) ? part(0) : absorbs(part(1)) ? part(1) : std::nullopt;
    case Op::Div: return absorbs(part(0)) ? part(0) : std::nullopt;
    case Op::Add: return is_infinite(part(0)) ? part(0) : is_infinite(part(1)) ? part(1) : std::nullopt;
    case Op::Sub: return is_infinite(part(0)) ? part(0) : std::nullopt;
    case Op::Neg:
    case Op::Exp2:
    case Op::Exp: {
      std::optional<Gate> gate = part(0);
      if (gate) gate->otherwise = expr->op == Op::Neg ? -gate->otherwise : std::exp(gate->otherwise);
      return gate;
    }
    case Op::Read: {
      const auto found = definitions_.find(expr->id);
      if (found == definitions_.end() || !found->second) return std::nullopt;
      const ir::Statement& definition = *found->second;
      std::optional<Gate> gate = gate_of(definition.value);
      std::map<int, Expr> positions;
      for (size_t axis = 0; axis < definition.loops.size(); ++axis)
        positions[definition.loops[axis].index] = expr->operands[axis];
      if (gate) gate->condition = ir::substitute(gate->condition, positions);
      return gate;
    }
    default: return std::nullopt;
  }
}

}  // namespace tilewright::tuner
