#include "compiler/reference/input_ranges.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <tuple>

#include "compiler/ir/signature.h"
#include "compiler/reference/input_scales.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::reference {
namespace {

using ir::Expr;
using ir::Op;
using Spread = InputRange::Spread;

constexpr double kUnitVariance = 2.45;  // The half width of a centred spread whose variance is 1.
constexpr double kSmallOffset = 100;    // Delays and shifts stay below this.
constexpr double kUnknownLength = 16;

bool is_data(const Expr& expr) { return expr->op == Op::Read || expr->op == Op::Scalar; }
bool has_data(const Expr& expr) { return ir::any_node(expr, is_data); }

// `at[i + 1] - at[i]`
bool is_span(const Expr& expr) {
  const std::vector<Expr>& ends = expr->operands;
  return expr->op == Op::Sub && ends[0]->op == Op::Read && is_read_of(ends[1], ends[0]->id) && !is_float(expr->type);
}

bool tests_for_negative(const Expr& test, const Expr& value) {
  return test->op == Op::Less && ir::equal(test->operands[0], value) && test->operands[1]->op == Op::Integer &&
         test->operands[1]->integer == 0;
}

// What the uses of one input ask of it.
struct Demands {
  std::optional<InputRange> range;
  int sign = 0;
  std::optional<double> modulus;  // It says less than any other use as an index does.
  Spread spread = Spread::Even;
  bool uses_bits = false;
  double most_span = INFINITY;  // Between neighbouring offsets.
  bool are_ends = false;        // Offsets without the first, which would be 0.
};

class Analysis {
 public:
  Analysis(const ir::Operator& op, std::span<const int64_t> sizes)
      : op_(op), sizes_(sizes), demands_(op.tensors.size()), scales_(input_scales(op, sizes)) {
    for (const ir::Statement& statement : op.statements) {
      for (const ir::Loop& loop : statement.loops) extents_[loop.index] = loop.extent;
      for_each_node(statement, [&](const Expr& expr) {
        if (ir::is_reduction(expr->op)) extents_[expr->id] = expr->extent();
      });
    }
    for (const ir::Statement& statement : op.statements) {
      note_reach(statement.target, statement.indices);
      for_each_node(statement, [&](const Expr& expr) {
        if (expr->op == Op::Sum) note_ends(expr);
        if (expr->op != Op::Read) return;
        note_reach(expr->id, expr->operands);
        note_offsets(expr);
      });
    }
    for (const ir::Statement& statement : op.statements) {
      note_access(statement.target, statement.indices);
      for_each_node(statement, [&](const Expr& expr) { note_use(statement, expr); });
    }
    for (const auto& [index, extent] : extents_)
      demand_length(extent, 1, 1 + (reaches_.contains(index) ? reaches_.at(index) : kUnknownLength));
  }

  InputRange range_of(int id, const StatedBounds& stated) const {
    const ir::Tensor& tensor = op_.tensors[id];
    const Demands& demands = demands_[id];
    const bool is_scalar = tensor.role == ir::Role::Scalar;
    const Spread spread = is_float(tensor.type) ? Spread::Even : demands.spread;
    if (const auto bounds = stated.find(id); bounds != stated.end()) {
      const auto [least, greatest] = bounds->second;
      return {least, greatest + (is_float(tensor.type) || spread == Spread::Ascending ? 0 : 1), spread};
    }
    if (tensor.type == ElementType::Bool) return {is_scalar ? 1.0 : 0.0, 2};
    const auto [lowest, highest] = plan::integer_limits(tensor.type);
    if (demands.uses_bits && !demands.range && spread == Spread::Even && !is_float(tensor.type))
      return {static_cast<double>(lowest), static_cast<double>(highest) + 1, Spread::Bits};
    InputRange range = demands.range.value_or(usual_range(tensor, demands, scales_[id]));
    const std::vector<int64_t> shape = ir::shape_at(op_, id, sizes_);
    const double count = std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies());
    if (spread == Spread::Ascending) {
      const double total = std::floor(std::max(count - 1, 0.0) * demands.most_span / 2);
      range = {0, demands.range ? std::min(range.high, total) : std::isfinite(total) ? total : kSmallOffset, spread};
      if (demands.are_ends) range.low = std::floor(range.high / std::max(count, 1.0));
    } else if (demands.range && count == 1 && (is_scalar || spread == Spread::Stratified)) {
      // A single small position or length would leave most of the work undone.
      range.low = (range.low + range.high) / 2;
    } else if (spread == Spread::Stratified) {
      range.spread = spread;
    }
    if (is_float(tensor.type)) return range;
    range.high = std::min(range.high, static_cast<double>(highest) + 1);
    range.low = std::max(std::min(range.low, range.high - 1), static_cast<double>(lowest));
    return range;
  }

 private:
  static InputRange usual_range(const ir::Tensor& tensor, const Demands& demands, double scale) {
    if (demands.modulus && !is_float(tensor.type)) return {0, *demands.modulus};
    const bool is_positive = demands.sign > 0 || tensor.role == ir::Role::Scalar;
    if (!is_float(tensor.type)) return is_positive ? InputRange{1, 9} : InputRange{-128, 256};
    // Smaller values of the narrow floats would be zeros, or nearly.
    if (tensor.type == ElementType::F4E2M1) return {is_positive ? 0.5 : -6, demands.sign < 0 ? -0.25 : 6.5};
    if (tensor.type == ElementType::F8E4M3) scale = std::max(scale, 0.125);
    if (demands.sign < 0) return {-1, -0.125};
    if (is_positive) return {0.125, 0.875};
    return {-kUnitVariance * scale, kUnitVariance * scale, Spread::Centred};
  }

  // The value of an expression without data, with each index at its last value.
  // Where its extent comes from data, that is 0, unless `may_reach`.
  std::optional<double> last_value(const Expr& expr, bool may_reach = false) const {
    if (expr->op == Op::Real) return expr->real;
    if (expr->op == Op::Cast) return last_value(expr->operands[0], may_reach);
    std::map<int, Expr> last;
    for (int index : expr->free_indices) {
      const Expr& extent = extents_.at(index);
      const std::optional<int64_t> length = ir::is_size_expr(extent) ? ir::try_evaluate_size(extent, sizes_)
                                            : may_reach && reaches_.contains(index) ? reaches_.at(index)
                                                                                    : 1;
      last[index] = ir::integer(std::max<int64_t>(length.value_or(1), 1) - 1);
    }
    const Expr closed = ir::substitute(expr, last);
    if (!ir::is_size_expr(closed)) return std::nullopt;
    return ir::try_evaluate_size(closed, sizes_);
  }

  // Calls `demand` on what is stored into a computed tensor. Each kind of demand does so once for a tensor.
  template <typename Demand>
  void pass_to_definitions(int tensor, int kind, const Demand& demand) {
    if (!passed_.emplace(tensor, kind).second) return;
    for (const ir::Statement& statement : op_.statements) {
      if (statement.target == tensor) demand(statement.value);
    }
  }

  void demand_range(const Expr& expr, double low, double high) {
    if (!visited_.emplace(expr.get(), low, high).second) return;
    if (is_data(expr)) {
      std::optional<InputRange>& range = demands_[expr->id].range;
      // The last offset is `high` itself.
      if (is_length_ && demands_[expr->id].spread == Spread::Ascending) --high;
      if (!range || high < range->high) range = InputRange{std::min(low, high), high};
      if (is_length_) stratify(expr->id);
      return pass_to_definitions(expr->id, 0, [&](const Expr& value) { demand_range(value, low, high); });
    }
    if (expr->operands.empty() || ir::is_arg_reduction(expr->op) || ir::is_comparison(expr->op)) return;
    if (expr->op == Op::ShiftRight || expr->op == Op::ShiftLeft) {
      const double count = std::clamp(last_value(expr->operands[1]).value_or(0), 0.0, 32.0);
      const double factor = std::exp2(expr->op == Op::ShiftRight ? count : -count);
      return demand_range(expr->operands[0], low * factor, high * factor);
    }
    if (expr->op == Op::BitAnd || expr->op == Op::Random) return;
    if (is_span(expr)) {
      Demands& offsets = demands_[expr->operands[0]->id];
      offsets.spread = Spread::Ascending;
      offsets.are_ends |= expr->operands[1]->operands.size() == 1 && expr->operands[1]->operands[0]->op == Op::Sub;
      if (high != 1 + kUnknownLength) offsets.most_span = std::min(offsets.most_span, high - 1);
      return;
    }
    if (expr->op == Op::Mod && last_value(expr->operands[1])) {
      ir::for_each_node(expr->operands[0], [&](const Expr& part) {
        if (is_data(part)) demands_[part->id].modulus = std::max(*last_value(expr->operands[1]), 1.0);
      });
      return;
    }
    if (expr->op == Op::Add || expr->op == Op::Sub || expr->op == Op::Mul || expr->op == Op::Div) {
      return demand_operands(expr, low, high);
    }
    // `where(i < 0, i + n, i)` counts from the end, and says nothing about positions that are not negative.
    if (expr->op == Op::Where && low >= 0 && tests_for_negative(expr->operands[0], expr->operands[2]))
      return demand_range(expr->operands[2], low, high);
    const bool skips_first = expr->op == Op::Where || ir::is_reduction(expr->op);
    for (size_t i = skips_first; i < expr->operands.size(); ++i) demand_range(expr->operands[i], low, high);
  }

  void stratify(int tensor) {
    if (demands_[tensor].spread == Spread::Even) demands_[tensor].spread = Spread::Stratified;
  }

  void demand_length(const Expr& expr, double low, double high) {
    is_length_ = true;
    demand_range(expr, low, high);
    is_length_ = false;
  }

  void demand_operands(const Expr& expr, double low, double high) {
    for (int side : {0, 1}) {
      const Expr& operand = expr->operands[side];
      const Expr& other = expr->operands[1 - side];
      if (!has_data(operand)) continue;
      const std::optional<double> known = last_value(other);
      const double amount = known.value_or(0) > 0 && std::isfinite(*known) ? *known : 1;
      const double small = std::min(kSmallOffset, std::max(high / 4, 2.0));
      if (expr->op == Op::Mul) {
        demand_range(operand, 0, known ? high / amount : std::sqrt(high));
      } else if (expr->op == Op::Div) {
        side == 0 ? demand_range(operand, low * amount, high * amount) : demand_range(operand, 1, 4);
      } else if (expr->op == Op::Sub) {
        side == 0 ? demand_range(operand, low, high) : demand_range(operand, 1, small);
      } else {
        const double room = known ? high - std::max(*known, 0.0) : high / 2;
        demand_range(operand, 0, room > 1 ? room : small);
      }
    }
  }

  void demand_sign(const Expr& expr, int sign) {
    if (!visited_.emplace(expr.get(), INFINITY, sign).second) return;
    const std::vector<Expr>& operands = expr->operands;
    if (is_data(expr)) {
      if (demands_[expr->id].sign == 0) demands_[expr->id].sign = sign;
      return pass_to_definitions(expr->id, sign, [&](const Expr& value) { demand_sign(value, sign); });
    }
    switch (expr->op) {
      case Op::Neg: return demand_sign(operands[0], -sign);
      case Op::Mul:
      case Op::Div:
        if (ir::equal(operands[0], operands[1])) return;
        demand_sign(operands[0], operands[0]->op == Op::Neg ? sign : 1);
        return demand_sign(operands[1], operands[0]->op == Op::Neg ? 1 : sign);
      case Op::Sub:
        demand_sign(operands[0], sign);
        // `1 - p` wants p between 0 and 1.
        return demand_sign(operands[1], has_data(operands[0]) ? -sign : sign);
      case Op::Cast:
      case Op::Add:
      case Op::Min:
      case Op::Where:
      case Op::Sum:
      case Op::Product:
      case Op::MinOver:
        for (size_t i = expr->op >= Op::Where; i < operands.size(); ++i) demand_sign(operands[i], sign);
        return;
      default: return;
    }
  }

  void demand_bits(const Expr& expr) {
    constexpr int kBits = 2;  // A kind of demand that is neither a range nor a sign.
    if (expr->type != ElementType::I64 || !visited_.emplace(expr.get(), INFINITY, kBits).second) return;
    if (is_data(expr)) {
      demands_[expr->id].uses_bits = true;
      return pass_to_definitions(expr->id, kBits, [&](const Expr& value) { demand_bits(value); });
    }
    if (expr->op == Op::Cast) demand_bits(expr->operands[0]);
    for (size_t i = 1; expr->op == Op::Where && i < 3; ++i) demand_bits(expr->operands[i]);
  }

  // A biased exponent, as in `exp2(scale - 127)`, stays a little below its bias.
  void note_exponent(const Expr& exponent) {
    const auto uncast = [](const Expr& expr) { return expr->op == Op::Cast ? expr->operands[0] : expr; };
    const Expr difference = uncast(exponent);
    const bool is_biased = difference->op == Op::Sub && !has_data(difference->operands[1]);
    const Expr field = is_biased ? uncast(difference->operands[0]) : difference;
    const std::optional<double> bias = is_biased ? last_value(difference->operands[1]) : 0;
    if (bias && is_data(field) && !is_float(field->type)) demand_range(field, *bias - 6, *bias + 1);
  }

  void note_access(int tensor, const std::vector<Expr>& indices) {
    const std::vector<int64_t> shape = ir::shape_at(op_, tensor, sizes_);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const auto length = static_cast<double>(shape[axis]);
      demand_range(indices[axis], 0, length);
      // A block table: `table[row, j / page]`.
      const Expr& index = indices[axis];
      if (index->op == Op::Read && !index->operands.empty() && index->operands.back()->op == Op::Div)
        stratify(index->id);
    }
  }

  // Finds, by bisection, how far each index can run before one of these leaves its axis.
  void note_reach(int tensor, const std::vector<Expr>& indices) {
    const std::vector<int64_t> shape = ir::shape_at(op_, tensor, sizes_);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      for (int index : indices[axis]->free_indices) {
        if (!has_data(extents_.at(index)) || has_data(indices[axis])) continue;
        const auto fits = [&](int64_t value) {
          std::map<int, Expr> values;
          for (int other : indices[axis]->free_indices) values[other] = ir::integer(other == index ? value : 0);
          const Expr closed = ir::substitute(indices[axis], values);
          return !ir::is_size_expr(closed) || ir::try_evaluate_size(closed, sizes_).value_or(INT64_MAX) < shape[axis];
        };
        const auto all = std::views::iota(int64_t{0}, plan::kMaxExtent);
        const auto reach = static_cast<double>(std::ranges::partition_point(all, fits) - all.begin());
        if (reach < plan::kMaxExtent)
          reaches_[index] = std::min(reach, reaches_.try_emplace(index, reach).first->second);
      }
    }
  }

  // `at: i32[b + 1]`, read at `i + 1`.
  void note_offsets(const Expr& read) {
    const auto adds_one = [](const Expr& expr) {
      const auto is_one = [](const Expr& side) { return side->op == Op::Integer && side->integer == 1; };
      return expr->op == Op::Add && std::ranges::any_of(expr->operands, is_one);
    };
    const ir::Tensor& tensor = op_.tensors[read->id];
    if (tensor.shape.size() == 1 && is_integer(tensor.type) && adds_one(tensor.shape[0]) && adds_one(read->operands[0]))
      demands_[read->id].spread = Spread::Ascending;
  }

  // `sum[g < e](ends[g] <= i)` finds the group of a row.
  void note_ends(const Expr& sum) {
    const Expr& test = sum->term()->op == Op::Cast ? sum->term()->operands[0] : sum->term();
    for (int side = 0; side < 2 && (test->op == Op::Less || test->op == Op::LessEqual); ++side) {
      const Expr& end = test->operands[side];
      if (end->op != Op::Read || is_float(end->type) || end->operands.size() != 1 ||
          !is_index(end->operands[0], sum->id) || test->operands[1 - side]->op != Op::Index) {
        continue;
      }
      demands_[end->id].spread = Spread::Ascending;
      demands_[end->id].are_ends = true;
    }
  }

  bool reads_offsets(const Expr& root) const {
    return ir::any_node(
        root, [&](const Expr& expr) { return is_data(expr) && demands_[expr->id].spread == Spread::Ascending; });
  }

  void note_use(const ir::Statement& statement, const Expr& expr) {
    const std::vector<Expr>& operands = expr->operands;
    switch (expr->op) {
      case Op::Read: return note_access(expr->id, operands);
      case Op::ArgMaxAt:
      case Op::ArgMinAt: return demand_range(expr->place(), 0, last_value(expr->extent()).value_or(kUnknownLength));
      case Op::ShiftLeft:
      case Op::ShiftRight: demand_range(operands[1], 0, 32); return demand_bits(operands[0]);
      case Op::BitAnd:
      case Op::BitOr:
      case Op::BitXor: demand_bits(operands[1]); return demand_bits(operands[0]);
      case Op::Exp2: return note_exponent(operands[0]);
      case Op::Log2:
      case Op::Log1p:
      case Op::Log:
      case Op::Sqrt:
      case Op::Rsqrt: return demand_sign(operands[0], 1);
      case Op::Pow:
        if (!has_data(operands[0])) note_exponent(operands[1]);
        if (operands[1]->op == Op::Real && operands[1]->real == std::floor(operands[1]->real)) return;
        return demand_sign(operands[0], 1);
      case Op::Div:
      case Op::Mod: return demand_sign(operands[1], 1);
      case Op::Product: {
        const double width = 0.5 / std::sqrt(std::max(last_value(expr->extent()).value_or(1), 1.0));
        if (is_data(expr->term()) && is_float(expr->type)) demand_range(expr->term(), 1 - width, 1 + width);
        return;
      }
      default: break;
    }
    for (size_t side = 0; side < 2 && operands.size() == 2; ++side) {
      const Expr& other = operands[1 - side];
      // A length or a label that is compared with an index.
      if (ir::is_comparison(expr->op) && !other->free_indices.empty() && !has_data(other)) {
        const double count = std::max(last_value(other, true).value_or(0), 0.0) + 1;
        const bool is_end = expr->op == Op::Less ? side == 1 : expr->op == Op::LessEqual && side == 0;
        const bool is_length = is_end && !is_float(other->type) && !reads_offsets(operands[side]);
        is_length ? demand_length(operands[side], 1, count + 1) : demand_range(operands[side], 0, count);
      }
      // The factor of a recurrence must decay.
      const bool recurs = statement.kind != ir::Statement::Kind::Define && expr->op == Op::Mul;
      if (recurs && operands[side]->op == Op::Exp && ir::reads_tensor(other, statement.target)) {
        demand_sign(operands[side]->operands[0], -1);
      }
    }
  }

  const ir::Operator& op_;
  std::span<const int64_t> sizes_;
  std::vector<Demands> demands_;
  std::vector<double> scales_;
  std::map<int, Expr> extents_;
  std::map<int, double> reaches_;  // For an index whose extent comes from data, how far its accesses stay in range.
  bool is_length_ = false;         // Whether the range that is being demanded is of a length.
  std::set<std::pair<int, int>> passed_;
  std::set<std::tuple<const ir::Node*, double, double>> visited_;
};

}  // namespace

std::vector<InputRange> input_ranges(const ir::Operator& op, std::span<const int64_t> sizes,
                                     const StatedBounds& stated) {
  const Analysis analysis(op, sizes);
  std::vector<InputRange> ranges(ir::parameter_count(op));
  for (int id = 0; id < ranges.size(); ++id) ranges[id] = analysis.range_of(id, stated);
  return ranges;
}

}  // namespace tilewright::reference
