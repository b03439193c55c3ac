#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/model/indices.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/preambles.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

// Of the lets behind a statistic: a root of a mean of squares.
constexpr int kMaxStatisticDepth = 4;
constexpr size_t kMaxScaledRowNodes = 64;

// A let that is a factor for each row, times the rest.
struct ScaledRows {
  std::vector<ir::Loop> loops;
  Expr factor;
  Expr rest;
};

void add_multiplicands(const Expr& term, std::vector<Expr>& factors) {
  if (term->op != Op::Mul) return factors.push_back(term);
  for (const Expr& operand : term->operands) add_multiplicands(operand, factors);
}

class RowFactors {
 public:
  explicit RowFactors(Draft& draft) : draft_(draft), flow_(draft), statements_(std::exchange(draft.statements, {})) {}

  void run() {
    for (size_t i = 0; i < statements_.size(); ++i) {
      const ir::Statement statement = statements_[i];
      draft_.statements.push_back(statement);
      const int let = statement.target;
      const std::optional<ScaledRows> scaled = as_scaled_rows(statement);
      const auto takes_factor = [&](int reader) {
        ir::Statement rest = statements_[reader];
        rest.value = with_products(rest, let, [](const Expr& sum, const Expr&) { return ir::number(0, sum->type); });
        return rest.kind == ir::Statement::Kind::Define && !reads_tensor(rest, let);
      };
      if (!scaled || !std::ranges::all_of(flow_.readers[let], takes_factor)) continue;
      const Expr rounded = ir::on_line(ir::cast(ElementType::BF16, scaled->rest), ir::line_of(statement.value));
      const int operand = draft_.add_let(draft_.tensor(let).name, ElementType::BF16, scaled->loops, rounded)->id;
      for (int reader : flow_.readers[let]) {
        const Expr value = with_products(statements_[reader], let, [&](const Expr& sum, const Expr& read) {
          return draft_.program.redirect(sum, let, operand) * at(scaled->loops, read, scaled->factor);
        });
        statements_[reader].value = ir::on_line(value, ir::line_of(statements_[reader].value));
      }
    }
  }

 private:
  static Expr at(const std::vector<ir::Loop>& loops, const Expr& read, const Expr& value) {
    std::map<int, Expr> positions;
    for (size_t axis = 0; axis < loops.size(); ++axis) positions[loops[axis].index] = read->operands[axis];
    return ir::substitute(value, positions);
  }

  // Only `bf16` has the range for rows that have not been scaled yet.
  std::optional<ScaledRows> as_scaled_rows(const ir::Statement& statement) const {
    const int let = statement.target;
    if (!flow_.is_value(let) || flow_.constants[let] || draft_.tensor(let).type != ElementType::BF16 ||
        statement.loops.empty() || node_count(statement.value) > kMaxScaledRowNodes) {
      return std::nullopt;
    }
    const int64_t length = planning::constant_of(statement.loops.back().extent).value_or(0);
    if (length < planning::kLongReduction ||
        draft_.elements(let) > planning::kMostPreambleRows * static_cast<double>(length))
      return std::nullopt;
    const Expr one = ir::number(1, statement.value->type);
    ScaledRows scaled{statement.loops, one, one};
    part(statement, statement.value, scaled);
    const auto is_too_much = [&](const Expr& expr) {
      if (expr->op == Op::Read) return !flow_.is_settled(expr->id);
      return ir::is_reduction(expr->op) &&
             (expr->op != Op::Sum || expr->reduction_depth > 1 ||
              planning::constant_of(expr->extent()).value_or(INT64_MAX) > planning::kLongestPreambleRow);
    };
    // A mean that is taken off first would keep the norm's own launch.
    const bool has_more_statistics = has_reduction(with_statistics(statement, scaled.rest));
    const bool gains = has_reduction(scaled.factor) && !first_product(scaled.factor) && !has_more_statistics &&
                       !ir::any_node(scaled.factor, is_too_much);
    return gains ? std::optional(scaled) : std::nullopt;
  }

  void part(const ir::Statement& statement, const Expr& expr, ScaledRows& scaled) const {
    const int column = statement.loops.back().index;
    const auto has_row_factor = [&](const Expr& node) {
      return is_float(node->type) && !uses_index(node, column) && !flow_.is_constant(node);
    };
    if (!uses_index(expr, column)) {
      scaled.factor = scaled.factor * with_statistics(statement, expr);
    } else if (expr->op == Op::Mul) {
      for (const Expr& operand : expr->operands) part(statement, operand, scaled);
    } else if (expr->op == Op::Div && !uses_index(expr->operands[1], column)) {
      part(statement, expr->operands[0], scaled);
      scaled.factor = scaled.factor / with_statistics(statement, expr->operands[1]);
    } else if (expr->op == Op::Cast && expr->cast_type == ElementType::BF16 &&
               expr->operands[0]->type == ElementType::F32 && ir::any_node(expr, has_row_factor)) {
      part(statement, expr->operands[0], scaled);
    } else {
      scaled.rest = scaled.rest * expr;
    }
  }

  // Writes out the lets that have a value for each row, and the terms that nothing else needs.
  Expr with_statistics(const ir::Statement& reader, const Expr& root, int depth = 0) const {
    return ir::rewrite(root, [&](const Expr& read) {
      if (read->op != Op::Read || depth == kMaxStatisticDepth || !flow_.is_value(read->id) || flow_.constants[read->id])
        return read;
      const int position = flow_.definitions[read->id];
      const ir::Statement& definition = statements_[position];
      const bool is_term = depth > 0 && flow_.readers[read->id].size() == 1 && !has_reduction(definition.value);
      const auto is_settled = [&](int source) { return flow_.is_settled(source); };
      if ((!is_term && draft_.elements(read->id) > planning::kMostPreambleRows) || flow_.products[position] ||
          node_count(definition.value) > kMaxScaledRowNodes ||
          !std::ranges::all_of(flow_.sources[position], is_settled) ||
          !Indices(draft_.program, reader).is_inside(read, ir::boolean(true))) {
        return read;
      }
      const Expr value = with_statistics(definition, definition.value, depth + 1);
      return at(definition.loops, read, ir::cast(draft_.tensor(read->id).type, value));
    });
  }

  // Replaces each product of constants with rows of `let`, given that sum and its read.
  template <typename Replace>
  Expr with_products(const ir::Statement& reader, int let, const Replace& replace) const {
    return ir::replace_outermost(reader.value, [&](const Expr& sum) -> Expr {
      if (!ir::is_reduction(sum->op)) return nullptr;
      std::vector<Expr> factors;
      add_multiplicands(sum->term(), factors);
      std::erase_if(factors, [&](const Expr& factor) { return flow_.is_constant(factor); });
      if (sum->op != Op::Sum || sum->reduction_depth > 1 || !first_product(sum) || factors.size() != 1 ||
          !is_read_of(factors[0], let)) {
        return sum;
      }
      const std::vector<Expr>& position = factors[0]->operands;
      const auto is_summed = [&](const Expr& row) { return uses_index(row, sum->id); };
      const bool takes_rows = std::none_of(position.begin(), position.end() - 1, is_summed) &&
                              Indices(draft_.program, reader).is_inside(factors[0], ir::boolean(true));
      return takes_rows ? replace(sum, factors[0]) : sum;
    });
  }

  Draft& draft_;
  Flow flow_;
  ir::Statements statements_;
};

}  // namespace

void move_row_factors(Draft& draft) { RowFactors(draft).run(); }

}  // namespace tilewright::model
