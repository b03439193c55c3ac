#include "compiler/planning/region.h"

#include <algorithm>
#include <set>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/flatten_rows.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/merge_axes.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// A smaller group cannot fill a row's vectors.
constexpr double kLeastGroup = 16;

bool is_read(const Expr& expr) { return expr->op == Op::Read; }

const Store* store_in(const Phase& phase, int tensor) {
  const auto found = std::ranges::find(phase.stores, tensor, &Store::tensor);
  return found == phase.stores.end() ? nullptr : &*found;
}

}  // namespace

std::optional<Region> Region::with(const ir::Statement& definition) const {
  if (definition.kind != ir::Statement::Kind::Define || writes(*program_, nest_, definition.target)) return {};
  const ir::Statement statement = in_groups(definition);
  const auto renamed = match_rows(statement);
  if (!renamed) return {};
  std::vector<ir::Loop> spread;
  std::ranges::copy_if(statement.loops, std::back_inserter(spread),
                       [&](const ir::Loop& loop) { return !renamed->contains(loop.index); });
  if (!spread.empty() && (has_reduction(statement.value) || !has_rows_of_own())) return {};

  Region grown = *this;
  Phase& phase = grown.phase_over(spread);
  Renaming indices = *renamed;
  for (size_t i = 0; i < spread.size(); ++i) indices[spread[i].index] = ir::index(phase.spread[i].index);
  Store store = store_of(statement);
  for (Expr& index : store.indices) index = ir::substitute(index, indices);
  bool is_available = true;
  store.value = ir::rewrite(ir::substitute(store.value, indices), [&](const Expr& expr) {
    if (!is_read(expr) || !writes(*program_, nest_, expr->id)) return expr;
    const Store* source = store_in(nest_.phases[0], expr->id);
    if (!source) source = store_in(phase, expr->id);
    is_available = is_available && source && same_values(expr->operands, source->indices);
    return is_available ? ir::cast(program_->tensor(expr->id).type, source->value) : expr;
  });
  if (!is_available || (has_reduction(statement.value) && store.value->reduction_depth > kMaxChainedReductions))
    return {};
  phase.stores.push_back(store);
  const bool is_sound = node_count(store.value) <= kMaxFusedNodes && grown.is_safe_in_place() &&
                        can_share_launch(*program_, row_reductions(*program_, grown.nest_), nest_.rows);
  return is_sound ? std::optional(grown) : std::nullopt;
}

Nest Region::finish(const std::function<bool(int)>& is_needed) const {
  Nest nest = nest_;
  for (Phase& phase : nest.phases) {
    std::erase_if(phase.stores, [&](const Store& store) {
      return program_->tensor(store.tensor).role == ir::Role::Let && !is_needed(store.tensor);
    });
  }
  std::erase_if(nest.phases, [](const Phase& phase) { return phase.stores.empty(); });
  merge_loops(*program_, nest);
  walk_like_reductions(*program_, nest);
  return nest;
}

// Where the last row is a group of one of the statement's loops, as in `scale[i, j / 128]`, that loop is split.
ir::Statement Region::in_groups(const ir::Statement& statement) const {
  if (nest_.rows.empty() || statement.loops.size() < nest_.rows.size() || !has_rows_of_own()) return statement;
  const size_t position = nest_.rows.size() - 1;
  const Expr& groups = nest_.rows[position].extent;
  const ir::Loop& loop = statement.loops[position];
  int64_t length = 0;
  for_each_node(statement, [&](const Expr& expr) {
    if (is_read(expr) && !expr->operands.empty() && writes(*program_, nest_, expr->id))
      length = group_length(expr->operands.back(), loop.index).value_or(length);
  });
  if (length == 0 || !same_value(groups * length, loop.extent)) return statement;
  const std::vector<Expr> inner = ir::extents_of({statement.loops.begin() + position + 1, statement.loops.end()});
  if (static_cast<double>(length) * Bounds(*program_).most(inner) < kLeastGroup) return statement;
  return split_into_groups(*program_, statement, position, length, groups);
}

// Threads that reduce a row together can also write a row together. Pointwise code and products cannot.
bool Region::has_rows_of_own() const {
  const auto reductions = row_reductions(*program_, nest_);
  return !reductions.empty() && !match_contraction(*program_, reductions[0], nest_.rows);
}

Phase& Region::phase_over(const std::vector<ir::Loop>& spread) {
  for (Phase& phase : nest_.phases) {
    if (same_values(extents_of(phase.spread), extents_of(spread))) return phase;
  }
  return nest_.phases.emplace_back(Phase{.spread = program_->loops_over(extents_of(spread))});
}

// Which of the statement's loops stand for the rows.
std::optional<Region::Renaming> Region::match_rows(const ir::Statement& statement) const {
  Renaming renamed;
  bool reads_region = false;
  bool consistent = true;
  for_each_node(statement, [&](const Expr& expr) {
    if (!is_read(expr) || !writes(*program_, nest_, expr->id)) return;
    reads_region = true;
    const Store* source = nullptr;
    for (const Phase& phase : nest_.phases) source = source ? source : store_in(phase, expr->id);
    consistent = consistent && source != nullptr;
    for (size_t axis = 0; consistent && axis < expr->operands.size(); ++axis) {
      if (!is_loop_of(nest_.rows, source->indices[axis]->id)) continue;
      const Expr& position = expr->operands[axis];
      const auto loop = std::ranges::find(statement.loops, position->id, &ir::Loop::index);
      consistent = position->op == Op::Index && loop != statement.loops.end() &&
                   same_value(loop->extent, program_->tensor(expr->id).shape[axis]) &&
                   ir::equal(renamed.emplace(position->id, source->indices[axis]).first->second, source->indices[axis]);
    }
  });
  if (!reads_region) return match_rows_by_shape(statement);
  std::vector<Expr> rows;
  for (const auto& [index, row] : renamed) add_distinct(rows, row);
  const bool is_one_to_one = renamed.size() == nest_.rows.size() && rows.size() == renamed.size();
  return consistent && is_one_to_one ? std::optional(renamed) : std::nullopt;
}

// An unrelated statement joins where it shares an input, or where both are pointwise.
std::optional<Region::Renaming> Region::match_rows_by_shape(const ir::Statement& statement) const {
  if (statement.loops.size() < nest_.rows.size()) return {};
  Renaming renamed;
  for (size_t i = 0; i < nest_.rows.size(); ++i) {
    if (!same_value(statement.loops[i].extent, nest_.rows[i].extent)) return {};
    renamed[statement.loops[i].index] = ir::index(nest_.rows[i].index);
  }
  const bool shares_input = std::ranges::any_of(
      nodes_of(nest_, is_read), [&](const Expr& read) { return ir::reads_tensor(statement.value, read->id); });
  const bool is_pointwise = !has_reduction(statement.value) && row_reductions(*program_, nest_).empty();
  return shares_input || is_pointwise ? std::optional(renamed) : std::nullopt;
}

// A tensor that the region writes may be read at the element being stored, or within its row by a reduction,
// since those finish before any store.
bool Region::is_safe_in_place() const {
  const auto is_row_wide = [&](const Expr& expr) { return is_row_reduction(*program_, nest_, expr); };
  std::set<int> sources;
  for (const Expr& read : nodes_of(nest_, is_read)) sources.insert(program_->owner(read->id));
  for (const Phase& writer : nest_.phases) {
    for (const Store& store : writer.stores) {
      if (!sources.contains(program_->owner(store.tensor))) continue;
      const auto is_target = [&](const Expr& expr) {
        return is_read(expr) && program_->owner(expr->id) == program_->owner(store.tensor);
      };
      for (const Phase& reader : nest_.phases) {
        for (const Expr& root : expressions_of(reader)) {
          for (const Expr& use : outermost(root, [&](const Expr& e) { return is_target(e) || is_row_wide(e); })) {
            const bool is_own_element = &reader == &writer && use->id == store.tensor && is_read(use) &&
                                        same_values(use->operands, store.indices);
            const auto strays = [&](const Expr& expr) { return is_target(expr) && !is_in_same_row(expr, store); };
            if (is_read(use) ? !is_own_element : ir::any_node(use, strays)) return false;
          }
        }
      }
    }
  }
  return true;
}

bool Region::is_in_same_row(const Expr& read, const Store& store) const {
  if (read->id != store.tensor) return false;
  for (size_t axis = 0; axis < store.indices.size(); ++axis) {
    const Expr& position = store.indices[axis];
    const auto is_row = [&](int index) { return is_loop_of(nest_.rows, index); };
    if (std::ranges::any_of(position->free_indices, is_row) && !ir::equal(position, read->operands[axis])) return false;
  }
  return true;
}

}  // namespace tilewright::planning
