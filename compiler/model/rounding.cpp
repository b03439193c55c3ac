#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/lines.h"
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

// Moves the 16-bit function of `read` and constants, through which alone `reader` sees that tensor, into a let of the
// tensor's own shape.
void round_early(Draft& draft, const Flow& flow, ir::Statement& reader, const Expr& read) {
  const auto is_function = [&](const Expr& expr) {
    if (!is_half(exact_type(draft, expr)) || has_reduction(expr) || !reads_tensor(expr, read->id)) return false;
    const Expr rest =
        ir::rewrite(expr, [&](const Expr& part) { return ir::equal(part, read) ? ir::number(0, part->type) : part; });
    return flow.is_constant(rest) && std::ranges::all_of(rest->free_indices, [&](int index) {
             return std::ranges::any_of(read->operands, [&](const Expr& at) { return is_index(at, index); });
           });
  };
  const std::vector<Expr> found = outermost(reader.value, is_function);
  if (found.size() != 1 || (found[0] == reader.value && is_elementwise(draft, read, reader.loops))) return;
  const Expr& function = found[0];
  const auto with = [&](const Expr& root, const Expr& from, const Expr& to) {
    return ir::replace_outermost(root, [&](const Expr& expr) { return ir::equal(expr, from) ? to : nullptr; });
  };
  ir::Statement rest = reader;
  rest.value = with(reader.value, function, ir::number(0, function->type));
  // Out of range, the let would give 0, and not the function of 0. Padding has a guard against that.
  const Expr& root = reader.value;
  const bool is_guarded =
      root->op == Op::Where && !reads_tensor(root->operands[0], read->id) && !reads_tensor(root->operands[2], read->id);
  if (reads_tensor(rest, read->id) ||
      !Indices(draft.program, reader).is_inside(read, is_guarded ? root->operands[0] : ir::boolean(true))) {
    return;
  }

  const ir::Tensor tensor = draft.tensor(read->id);
  const std::vector<ir::Loop> loops = draft.program.loops_over(tensor.shape);
  std::map<int, Expr> own;
  for (size_t axis = 0; axis < loops.size(); ++axis) {
    if (read->operands[axis]->op == Op::Index) own[read->operands[axis]->id] = ir::index(loops[axis].index);
  }
  const Expr value = ir::substitute(with(function, read, ir::with_operands(read, indices_of(loops))), own);
  const int let = draft.add_let(tensor.name, exact_type(draft, function), loops, value)->id;
  reader.value = ir::on_line(with(root, function, draft.program.read(let, read->operands)), ir::line_of(root));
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
      if (reads.size() == 1) round_early(draft, flow, reader, reads[0]);
    }
    draft.statements.push_back(std::move(reader));
  }
}

}  // namespace tilewright::model
