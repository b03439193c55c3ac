#include <algorithm>
#include <map>
#include <utility>

#include "compiler/model/indices.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

// The `f32` value that a product multiplies by 16-bit weights, and their type.
std::optional<std::pair<Expr, ElementType>> wide_operand(const Draft& draft, const Flow& flow, const Product& product) {
  for (size_t side = 0; product.factors.size() == 2 && side < 2; ++side) {
    const Expr& operand = product.factors[side];
    const Expr& weights = product.factors[1 - side];
    const auto type = planning::half_type_of(draft.program, weights);
    if (type && flow.is_constant(weights) && operand->op == Op::Read && flow.is_value(operand->id) &&
        draft.tensor(operand->id).type == ElementType::F32) {
      return std::pair(operand, *type);
    }
  }
  return std::nullopt;
}

// The outermost rounding in `reader` of nothing but `read` and constants.
Expr rounding_of(const Flow& flow, const ir::Statement& reader, const Expr& read) {
  const std::vector<Expr> found = outermost(reader.value, [&](const Expr& expr) {
    if (expr->op != Op::Cast || !is_half(expr->cast_type) || expr->free_indices != read->free_indices ||
        has_reduction(expr) || !reads_tensor(expr, read->id)) {
      return false;
    }
    return flow.is_constant(
        ir::rewrite(expr, [&](const Expr& part) { return is_read_of(part, read->id) ? ir::number(0, part->type) : part; }));
  });
  return found.size() == 1 && found[0] != reader.value ? found[0] : nullptr;
}

}  // namespace

void round_operands(Draft& draft) {
  const Flow flow(draft);
  std::map<int, std::map<ElementType, int>> twins;
  for (size_t i = 0; i < draft.statements.size(); ++i) {
    const auto wide = flow.products[i] ? wide_operand(draft, flow, *flow.products[i]) : std::nullopt;
    if (!wide) continue;
    const Expr read = wide->first;
    const ir::Tensor tensor = draft.tensor(read->id);
    const auto [twin, is_new] = twins[read->id].emplace(wide->second, 0);
    if (is_new) twin->second = draft.program.add_temporary(tensor.name, wide->second, tensor.shape);
    const Expr& sum = flow.products[i]->sum;
    const Expr rounded = ir::rewrite(sum, [&, id = twin->second](const Expr& expr) {
      return ir::equal(expr, read) ? draft.program.read(id, read->operands) : expr;
    });
    Expr& value = draft.statements[i].value;
    value = ir::replace_outermost(value, [&](const Expr& expr) { return expr == sum ? rounded : nullptr; });
  }
  for (const ir::Statement& statement : std::exchange(draft.statements, {})) {
    draft.statements.push_back(statement);
    for (const auto& [type, twin] : twins[statement.target]) {
      const std::vector<ir::Loop> loops = draft.program.loops_over(draft.tensor(twin).shape);
      const Expr wide = draft.program.read(statement.target, indices_of(loops));
      draft.statements.push_back(draft.program.define(twin, loops, ir::cast(type, wide)));
    }
  }
}

void round_results(Draft& draft) {
  const Flow flow(draft);
  const ir::Statements statements = std::exchange(draft.statements, {});
  for (size_t i = 0; i < statements.size(); ++i) {
    ir::Statement reader = statements[i];
    for (int result : flow.sources[i]) {
      if (!flow.is_value(result) || !flow.products[flow.definitions[result]] || flow.readers[result].size() != 1 ||
          draft.tensor(result).type != ElementType::F32) {
        continue;
      }
      const std::vector<Expr> reads = reads_of(reader, result);
      const Expr rounding = reads.size() == 1 ? rounding_of(flow, reader, reads[0]) : nullptr;
      if (!rounding) continue;
      const Indices indices(draft.program, reader);
      std::vector<ir::Loop> loops;
      for (const Expr& operand : reads[0]->operands) {
        if (const ir::Loop* loop = loop_of(indices.loops(), operand)) loops.push_back(*loop);
      }
      if (!is_elementwise(draft, reads[0], loops)) continue;
      const Expr rounded = draft.add_let(std::string(draft.tensor(result).name), rounding->cast_type, loops, rounding);
      reader.value = ir::replace_outermost(
          reader.value, [&](const Expr& expr) { return ir::equal(expr, rounding) ? rounded : nullptr; });
    }
    draft.statements.push_back(std::move(reader));
  }
}

}  // namespace tilewright::model
