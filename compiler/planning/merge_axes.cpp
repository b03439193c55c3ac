#include "compiler/planning/merge_axes.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/narrow_lets.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

class Merger {
 public:
  Merger(Program& program, const ir::Loop& outer, const ir::Loop& inner, bool inputs_only)
      : program_(program), outer_(outer), inner_(inner), inputs_only_(inputs_only) {
    failed_ = !ir::is_size_expr(outer.extent) || !ir::is_size_expr(inner.extent) ||
              Bounds(program).most({outer.extent, inner.extent}) > plan::kMaxExtent;
    merged_ = program.add_loop(outer.extent * inner.extent);
  }

  Expr merge(const Expr& root) {
    Expr result = ir::rewrite(root, [&](const Expr& expr) { return expr->op == Op::Read ? merge_read(expr) : expr; });
    failed_ = failed_ || ir::uses_index(result, outer_.index) || ir::uses_index(result, inner_.index);
    return result;
  }

  const ir::Loop& merged() const { return merged_; }
  bool failed() const { return failed_; }

 private:
  Expr merge_read(const Expr& read) {
    const ir::Tensor tensor = program_.tensor(read->id);
    const bool is_input = tensor.role == ir::Role::Input || tensor.role == ir::Role::Const;
    const Storage& storage = program_.storage(read->id);
    const bool keeps_axes = storage.place == Place::Parameter && !(program_.dense && program_.merges_parameter_axes);
    const size_t padded = storage.row_multiple > 1 ? 1 : 0;
    // A narrowed let goes through memory in any case, so a view of it hinders no fusion.
    const bool may_view = is_narrowed(program_, read->id) || (padded == 0 && (is_input || !inputs_only_));
    if (keeps_axes || is_packed(tensor.type) || !may_view) return read;
    for (size_t axis = 0; axis + 1 + padded < tensor.shape.size(); ++axis) {
      if (!is_index(read->operands[axis], outer_.index) || !is_index(read->operands[axis + 1], inner_.index) ||
          !same_value(tensor.shape[axis], outer_.extent) || !same_value(tensor.shape[axis + 1], inner_.extent)) {
        continue;
      }
      const auto with_one = [&](std::vector<Expr> list, const Expr& replacement) {
        list.erase(list.begin() + axis);
        list[axis] = replacement;
        return list;
      };
      return program_.read(program_.view(read->id, tensor.type, with_one(tensor.shape, merged_.extent)),
                           with_one(read->operands, ir::index(merged_.index)));
    }
    return read;
  }

  Program& program_;
  ir::Loop outer_;
  ir::Loop inner_;
  ir::Loop merged_;
  bool inputs_only_;
  bool failed_ = false;
};

// `loops_in` finds the same list of loops in a nest and in its copy.
void merge_neighbours(Program& program, Nest& nest, const std::function<std::vector<ir::Loop>&(Nest&)>& loops_in) {
  for (size_t inner = loops_in(nest).size(); inner-- > 1;) {
    Merger merger(program, loops_in(nest)[inner - 1], loops_in(nest)[inner], false);
    Nest merged = nest;
    for (Phase& phase : merged.phases) {
      for (Store& store : phase.stores) {
        const Expr place = merger.merge(program.read(store.tensor, store.indices));
        store.tensor = place->id;
        store.indices = place->operands;
      }
    }
    transform(merged, [&](const Expr& root) { return merger.merge(root); });
    if (merger.failed()) continue;
    auto& loops = loops_in(merged);
    loops.erase(loops.begin() + inner);
    loops[inner - 1] = merger.merged();
    nest = merged;
  }
}

// A reduction over a reshaped tensor reads it as `x[j / 64, j % 64]`. That is one axis of a view.
Expr over_merged_axes(Program& program, const Expr& reduction) {
  if (!ir::is_reduction(reduction->op) || ir::is_ranked(reduction->op)) return reduction;
  int64_t length = 0;
  ir::for_each_node(reduction->term(),
                    [&](const Expr& expr) { length = group_length(expr, reduction->id).value_or(length); });
  const auto extent = constant_of(reduction->extent());
  if (length == 0 || !extent || *extent % length != 0) return reduction;
  const Expr outer = ir::index(reduction->id) / length;
  const Expr inner = ir::index(reduction->id) % length;
  const auto reads_pair = [&](const Expr& expr) {
    return is_read(expr) && std::ranges::adjacent_find(expr->operands, [&](const Expr& a, const Expr& b) {
                              return ir::equal(a, outer) && ir::equal(b, inner);
                            }) != expr->operands.end();
  };
  if (!ir::any_node(reduction->term(), reads_pair)) return reduction;
  const std::vector<ir::Loop> loops = program.loops_over({ir::integer(*extent / length), ir::integer(length)});
  Merger merger(program, loops[0], loops[1], true);
  const Expr term = merger.merge(
      with_group(reduction->term(), reduction->id, length, ir::index(loops[0].index), ir::index(loops[1].index)));
  if (merger.failed()) return reduction;
  const Expr as_before = ir::substitute(term, {{merger.merged().index, ir::index(reduction->id)}});
  return over_merged_axes(program, ir::with_operands(reduction, {reduction->extent(), as_before}));
}

// A product over axes that were reordered and then merged, as by an einsum, sees k only as `k / 16` and `k % 16`. As
// two sums, it can walk them in the order in which they lie.
Expr over_parted_axes(Program& program, const Expr& sum, const std::vector<ir::Loop>& rows) {
  if (sum->op != Op::Sum || sum->reduction_depth > 1) return sum;
  int64_t length = 0;
  ir::for_each_node(sum->term(), [&](const Expr& expr) { length = group_length(expr, sum->id).value_or(length); });
  const int64_t extent = constant_of(sum->extent()).value_or(0);
  if (length == 0 || extent == 0 || extent % length != 0) return sum;
  if (ir::uses_index(with_group(sum->term(), sum->id, length, ir::integer(0), ir::integer(0)), sum->id)) return sum;
  const auto product = match_contraction(program, sum, rows);
  if (!product || !is_half(product->type) || !std::ranges::all_of(product->operands, is_read)) return sum;
  const std::vector<ir::Loop> loops = program.loops_over({ir::integer(extent / length), ir::integer(length)});
  Expr parted = with_group(sum->term(), sum->id, length, ir::index(loops[0].index), ir::index(loops[1].index));
  for (const ir::Loop& loop : loops) parted = ir::reduce(Op::Sum, loop.index, loop.extent, parted);
  return is_product(program, parted, rows) ? parted : sum;
}

}  // namespace

void merge_nested_reductions(Program& program, ir::Statements& statements) {
  const auto merge_pair = [&](const Expr& outer) {
    if (!ir::is_reduction(outer->op) || ir::is_arg_reduction(outer->op) || outer->term()->op != outer->op) return outer;
    const Expr& inner = outer->term();
    Merger merger(program, {outer->id, outer->extent()}, {inner->id, inner->extent()}, true);
    ir::Node merged = *inner;
    merged.id = merger.merged().index;
    merged.operands = {merger.merged().extent, merger.merge(inner->term())};
    return merger.failed() || outer->cast_type != inner->cast_type ? outer : ir::make(merged);
  };
  for (ir::Statement& statement : statements) {
    statement.value = ir::rewrite(statement.value, [&](const Expr& expr) {
      return merge_pair(over_parted_axes(program, over_merged_axes(program, expr), statement.loops));
    });
  }
}

void merge_loops(Program& program, Nest& nest) {
  merge_neighbours(program, nest, [](Nest& in) -> auto& { return in.rows; });
  for (size_t i = 0; i < nest.phases.size(); ++i) {
    merge_neighbours(program, nest, [i](Nest& in) -> auto& { return in.phases[i].spread; });
  }
}

}  // namespace tilewright::planning
