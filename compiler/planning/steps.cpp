#include "compiler/planning/steps.h"

#include <algorithm>
#include <set>

#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/merge_axes.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr size_t kMaxFusedNodes = 1000;
constexpr size_t kMaxFusedStatements = 24;

bool is_read(const Expr& expr) { return expr->op == Op::Read; }

// Definitions that share rows. Each is substituted into its readers, which need its value for the row or for their
// own element.
class Region {
 public:
  Region(Program& program, const ir::Statement& seed) : program_(&program), nest_(nest_of(seed)) {}

  // The region with one more definition, where that is correct and worthwhile.
  std::optional<Region> with(const ir::Statement& statement) const {
    if (statement.kind != ir::Statement::Kind::Define || writes(*program_, nest_, statement.target)) return {};
    const auto renamed = match_rows(statement);
    if (!renamed) return {};
    std::vector<ir::Loop> spread;
    std::ranges::copy_if(statement.loops, std::back_inserter(spread),
                         [&](const ir::Loop& loop) { return !renamed->contains(loop.index); });
    if (!spread.empty() && (has_reduction(statement.value) || !has_rows_of_own())) return {};

    Region grown = *this;
    Phase& phase = grown.phase_over(spread);
    std::map<int, Expr> indices = *renamed;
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
    if (!is_available) return {};
    phase.stores.push_back(store);
    const bool is_sound = node_count(store.value) <= kMaxFusedNodes && grown.is_safe_in_place() &&
                          can_share_launch(*program_, row_reductions(*program_, grown.nest_), nest_.rows);
    return is_sound ? std::optional(grown) : std::nullopt;
  }

  // Without the stores of lets that are not `needed` later.
  Nest finish(const std::set<int>& needed) const {
    Nest nest = nest_;
    for (Phase& phase : nest.phases) {
      std::erase_if(phase.stores, [&](const Store& store) {
        return program_->tensor(store.tensor).role == ir::Role::Let && !needed.contains(store.tensor);
      });
    }
    std::erase_if(nest.phases, [](const Phase& phase) { return phase.stores.empty(); });
    merge_loops(*program_, nest);
    return nest;
  }

 private:
  static const Store* store_in(const Phase& phase, int tensor) {
    const auto found = std::ranges::find(phase.stores, tensor, &Store::tensor);
    return found == phase.stores.end() ? nullptr : &*found;
  }

  // Threads that reduce a row together can also write a row together. Pointwise code and products cannot.
  bool has_rows_of_own() const {
    const auto reductions = row_reductions(*program_, nest_);
    return !reductions.empty() && !match_contraction(*program_, reductions[0], nest_.rows);
  }

  Phase& phase_over(const std::vector<ir::Loop>& spread) {
    for (Phase& phase : nest_.phases) {
      if (same_values(extents_of(phase.spread), extents_of(spread))) return phase;
    }
    return nest_.phases.emplace_back(Phase{.spread = program_->loops_over(extents_of(spread))});
  }

  // Which of the statement's loops stand for the rows.
  std::optional<std::map<int, Expr>> match_rows(const ir::Statement& statement) const {
    std::map<int, Expr> renamed;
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
        consistent =
            position->op == Op::Index && loop != statement.loops.end() &&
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
  std::optional<std::map<int, Expr>> match_rows_by_shape(const ir::Statement& statement) const {
    if (statement.loops.size() < nest_.rows.size()) return {};
    std::map<int, Expr> renamed;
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
  bool is_safe_in_place() const {
    const auto is_row_wide = [&](const Expr& expr) { return is_row_reduction(*program_, nest_, expr); };
    for (const Phase& writer : nest_.phases) {
      for (const Store& store : writer.stores) {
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

  bool is_in_same_row(const Expr& read, const Store& store) const {
    if (read->id != store.tensor) return false;
    for (size_t axis = 0; axis < store.indices.size(); ++axis) {
      const Expr& position = store.indices[axis];
      if (is_loop_of(nest_.rows, position->id) && !ir::equal(position, read->operands[axis])) return false;
    }
    return true;
  }

  Program* program_;
  Nest nest_;
};

// The statements not yet in a step, and the order that they must keep.
class Pending {
 public:
  explicit Pending(const Program& program) : program_(program) {
    for (size_t i = 0; i < program.op.statements.size(); ++i) {
      waiting_.push_back(i);
      std::set<int>& reads = reads_.emplace_back();
      for_each_node(program.op.statements[i], [&](const Expr& expr) {
        if (is_read(expr)) reads.insert(program.owner(expr->id));
      });
    }
  }

  bool empty() const { return waiting_.empty(); }
  void take(size_t statement) { std::erase(waiting_, statement); }

  // Looks a fixed distance ahead, so that grouping stays linear in the number of statements.
  std::vector<size_t> ready() const {
    std::vector<size_t> found;
    std::set<int> read;
    std::set<int> written;
    for (size_t i = 0; i < std::min(waiting_.size(), kMaxFusedStatements); ++i) {
      const size_t statement = waiting_[i];
      const int target = program_.owner(program_.op.statements[statement].target);
      const bool waits = read.contains(target) || written.contains(target) ||
                         std::ranges::any_of(reads_[statement], [&](int tensor) { return written.contains(tensor); });
      if (!waits) found.push_back(statement);
      read.insert(reads_[statement].begin(), reads_[statement].end());
      written.insert(target);
    }
    return found;
  }

  std::set<int> tensors_needed() const {
    std::set<int> needed;
    for (size_t statement : waiting_) {
      needed.insert(reads_[statement].begin(), reads_[statement].end());
      needed.insert(program_.op.statements[statement].target);
    }
    return needed;
  }

 private:
  const Program& program_;
  std::vector<size_t> waiting_;
  std::vector<std::set<int>> reads_;
};

bool grow(Region& region, Pending& pending, const std::vector<ir::Statement>& statements) {
  for (size_t candidate : pending.ready()) {
    if (auto grown = region.with(statements[candidate])) {
      region = *grown;
      pending.take(candidate);
      return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Step> group_into_steps(Program& program) {
  const auto& statements = program.op.statements;
  std::vector<Step> steps;
  for (Pending pending(program); !pending.empty();) {
    // A reduction goes first where it can, since pointwise statements may join it and not the reverse.
    const std::vector<size_t> ready = pending.ready();
    const auto reduction = std::ranges::find_if(ready, [&](size_t i) { return has_reduction(statements[i].value); });
    const size_t seed = reduction == ready.end() ? ready[0] : *reduction;
    pending.take(seed);
    if (statements[seed].kind != ir::Statement::Kind::Define) {
      steps.emplace_back(LoopStep{statements[seed], starts_at_zero(program, seed)});
      continue;
    }
    Region region(program, statements[seed]);
    for (size_t count = 1; count < kMaxFusedStatements && grow(region, pending, statements);) ++count;
    if (Nest nest = region.finish(pending.tensors_needed()); !nest.phases.empty()) steps.emplace_back(nest);
  }
  return steps;
}

}  // namespace tilewright::planning
