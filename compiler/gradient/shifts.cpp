// Follows an arbitrary change of one let through the statements after it.
#include "compiler/gradient/shifts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <unordered_map>

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

// With t for the change in `cause` times the rate, a value x becomes x + t or x * exp(t).
struct Change {
  enum class Kind { None, Shift, Scale };

  Kind kind = Kind::None;
  Expr cause;
  // The rate is `constant` times the multipliers over the divisors.
  double constant = 1;
  std::vector<Expr> multipliers;
  std::vector<Expr> divisors;

  // True of any expression, and all that can be said of most.
  static Change of_itself(const Expr& expr) { return {Kind::Shift, expr}; }

  Change as(Kind other) const {
    Change result = *this;
    result.kind = other;
    return result;
  }

  Change times(double factor) const {
    Change result = *this;
    result.constant *= factor;
    return result;
  }

  Change times(const Expr& factor, bool divides) const {
    if (const double literal = literal_of(factor).value_or(0); std::isnormal(literal))
      return times(divides ? 1 / literal : literal);
    Change result = *this;
    std::vector<Expr>& opposite = divides ? result.multipliers : result.divisors;
    const auto found = std::ranges::find_if(opposite, [&](const Expr& known) { return ir::equal(known, factor); });
    if (found != opposite.end()) {
      opposite.erase(found);
    } else {
      (divides ? result.divisors : result.multipliers).push_back(factor);
    }
    return result;
  }

  // The change of a sum of shifted values, or of a product of scaled ones.
  std::optional<Change> plus(const Change& other) const {
    constexpr double kRounding = 1e-12;
    if (kind == Kind::None || other.kind == Kind::None) return kind == Kind::None ? other : *this;
    if (kind != other.kind || !ir::equal(cause, other.cause) ||
        !std::ranges::is_permutation(multipliers, other.multipliers, ir::equal) ||
        !std::ranges::is_permutation(divisors, other.divisors, ir::equal)) {
      return std::nullopt;
    }
    const double ratio = 1 + other.constant / constant;
    return std::abs(ratio) < kRounding ? Change() : times(ratio);
  }

  bool is_same(const Change& other) const {
    const auto difference = plus(other.times(-1));
    return difference && difference->kind == Kind::None;
  }

  bool uses_index(int index) const {
    const auto uses = [&](const Expr& expr) { return expr && ir::uses_index(expr, index); };
    return uses(cause) || std::ranges::any_of(multipliers, uses) || std::ranges::any_of(divisors, uses);
  }

  bool leaves(const Expr& expr) const {
    const std::optional<double> literal = literal_of(expr);
    return literal && (kind == Kind::Scale ? *literal == 0 : std::isinf(*literal));
  }
};

using Kind = Change::Kind;

class Follower {
 public:
  explicit Follower(const Builder& builder) : builder_(builder) {}

  // `reads` has the tensors that each statement reads.
  bool reaches(size_t position, const std::vector<std::set<int>>& reads, const std::set<int>& results) {
    const ir::Statements& statements = builder_.op.statements;
    changed_ = {{statements[position].target, std::nullopt}};
    for (size_t i = position + 1; i < statements.size(); ++i) {
      if (std::ranges::any_of(reads[i], [&](int tensor) { return changed_.contains(tensor); })) follow(statements[i]);
    }
    return std::ranges::any_of(results, [&](int tensor) { return changed_.contains(tensor); });
  }

 private:
  void follow(const ir::Statement& statement) {
    context_ = statement.loops;
    known_.clear();
    const auto stays = [&](const Expr& expr) { return of(expr).kind == Kind::None; };
    if (std::ranges::all_of(statement.expressions(), stays)) return;
    const Change change = of(statement.value);
    const bool is_understood = builder_.definition_of(statement.target) && change.cause != statement.value;
    changed_[statement.target] = is_understood ? std::optional(change) : std::nullopt;
  }

  Change of(const Expr& expr) {
    if (const auto found = known_.find(expr); found != known_.end()) return found->second;
    std::vector<Change> operands;
    if (ir::is_reduction(expr->op)) context_.push_back({expr->id, expr->extent()});
    for (const Expr& operand : expr->operands) operands.push_back(of(operand));
    if (ir::is_reduction(expr->op)) context_.pop_back();
    const bool operands_stay = std::ranges::all_of(operands, [](const Change& c) { return c.kind == Kind::None; });
    const std::optional<Change> change = !operands_stay         ? of_operation(expr, operands)
                                         : expr->op == Op::Read ? of_read(expr)
                                                                : Change();
    return known_[expr] = change.value_or(Change::of_itself(expr));
  }

  std::optional<Change> of_read(const Expr& read) const {
    const auto found = changed_.find(read->id);
    if (found == changed_.end()) return Change();
    std::optional<Change> change = found->second;
    // Out of range it gives zero, which is scaled like the rest, but not shifted.
    if (!change || (change->kind == Kind::Shift && !builder_.range_conditions(read, context_).empty()))
      return std::nullopt;
    const auto move = [&](Expr& expr) {
      expr = at_indices(expr, builder_.definition_of(read->id)->loops, read->operands);
    };
    move(change->cause);
    std::ranges::for_each(change->multipliers, move);
    std::ranges::for_each(change->divisors, move);
    return change;
  }

  // Of the last two operands, where they change alike.
  static std::optional<Change> common(const Expr& expr, const std::vector<Change>& operands) {
    const size_t first = operands.size() - 2;
    const Change& a = operands[first];
    const Change& b = operands[first + 1];
    if (a.is_same(b) || (a.kind != Kind::None && a.leaves(expr->operands[first + 1]))) return a;
    return b.kind != Kind::None && b.leaves(expr->operands[first]) ? std::optional(b) : std::nullopt;
  }

  static std::optional<Change> of_operation(const Expr& expr, const std::vector<Change>& operands) {
    const Change& a = operands.front();
    const Change& b = operands.back();
    const auto when = [](bool holds, const Change& change) { return holds ? std::optional(change) : std::nullopt; };
    if (!is_float(expr->operands.back()->type)) return std::nullopt;
    if (ir::is_comparison(expr->op)) return when(common(expr, operands).has_value(), {});
    const bool is_negative = expr->op == Op::Sub || expr->op == Op::Div;
    const bool is_uniform = a.kind == Kind::None && !b.uses_index(expr->id);
    switch (expr->op) {
      case Op::Cast: return when(is_float(expr->type), a);
      case Op::Neg: return a.kind == Kind::Shift ? a.times(-1) : a;
      case Op::Abs: return when(a.kind == Kind::Scale, a);
      case Op::Add:
      case Op::Sub:
        if (a.kind == Kind::Scale || b.kind == Kind::Scale) return common(expr, operands);
        return a.plus(b.times(is_negative ? -1 : 1));
      case Op::Mul:
      case Op::Div:
        if (a.kind != Kind::Shift && b.kind != Kind::Shift) return a.plus(b.times(is_negative ? -1 : 1));
        if (b.kind == Kind::None) return a.times(expr->operands[1], is_negative);
        return when(a.kind == Kind::None && !is_negative, b.times(expr->operands[0], false));
      case Op::Min:
      case Op::Max: return common(expr, operands);
      case Op::Where: return a.kind == Kind::None ? common(expr, operands) : std::nullopt;
      case Op::Exp: return when(a.kind == Kind::Shift, a.as(Kind::Scale));
      case Op::Log: return when(a.kind == Kind::Scale, a.as(Kind::Shift));
      case Op::Exp2: return when(a.kind == Kind::Shift, a.times(std::numbers::ln2).as(Kind::Scale));
      case Op::Log2: return when(a.kind == Kind::Scale, a.times(std::numbers::log2e).as(Kind::Shift));
      case Op::Sqrt: return when(a.kind == Kind::Scale, a.times(0.5));
      case Op::Rsqrt: return when(a.kind == Kind::Scale, a.times(-0.5));
      case Op::Pow:
        if (b.kind == Kind::None) return when(a.kind == Kind::Scale, a.times(expr->operands[1], false));
        return when(a.kind == Kind::None && b.kind == Kind::Shift,
                    b.times(ir::unary(Op::Log, expr->operands[0]), false).as(Kind::Scale));
      case Op::Sum: return when(is_uniform && b.kind == Kind::Scale, b);
      case Op::MaxOver:
      case Op::MinOver: return when(is_uniform, b);
      default: return std::nullopt;
    }
  }

  const Builder& builder_;
  std::map<int, std::optional<Change>> changed_;  // At the indices of each let's definition, where understood.
  Context context_;
  std::unordered_map<Expr, Change> known_;
};

}  // namespace

bool is_extremum(const Builder& builder, const Expr& expr) {
  constexpr int kMaxDepth = 6;
  const auto walk = [&](const auto& self, const Expr& node, int depth) -> bool {
    if (node->op == Op::MaxOver || node->op == Op::MinOver) return true;
    if (depth == kMaxDepth) return false;
    if (node->op == Op::Read) {
      const ir::Statement* definition = builder.definition_of(node->id);
      return definition && self(self, definition->value, depth + 1);
    }
    const bool chooses = node->op == Op::Max || node->op == Op::Min || node->op == Op::Where || node->op == Op::Cast;
    return chooses && std::ranges::any_of(node->operands, [&](const Expr& operand) {
             return operand->free_indices == node->free_indices && self(self, operand, depth + 1);
           });
  };
  return is_float(expr->type) && walk(walk, expr, 0);
}

std::set<int> cancelling_shifts(const Builder& builder, const std::set<int>& results) {
  const ir::Statements& statements = builder.op.statements;
  std::vector<std::set<int>> reads(statements.size());
  for (size_t i = 0; i < statements.size(); ++i) {
    for_each_node(statements[i], [&](const Expr& expr) {
      if (expr->op == Op::Read) reads[i].insert(expr->id);
    });
  }
  std::set<int> shifts;
  for (size_t i = 0; i < statements.size(); ++i) {
    const int let = statements[i].target;
    if (builder.definition_of(let) && is_extremum(builder, statements[i].value) &&
        !Follower(builder).reaches(i, reads, results)) {
      shifts.insert(let);
    }
  }
  return shifts;
}

}  // namespace tilewright::gradient
