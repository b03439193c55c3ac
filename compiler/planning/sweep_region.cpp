#include "compiler/planning/sweep_region.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/limits.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// What is the same for a whole row is multiplied out, and divided, once.
Expr with_row_factors_together(const Expr& root, int column) {
  const auto has_column = [&](const Expr& expr) { return ir::uses_index(expr, column); };
  return ir::rewrite(root, [&](const Expr& expr) {
    if ((expr->op != Op::Mul && expr->op != Op::Div) || expr->type != ElementType::F32 || !has_column(expr) ||
        has_column(expr->operands[1])) {
      return expr;
    }
    const std::vector<Expr> factors = factors_of(expr);
    return product_of(factors, has_column) * product_of(factors, std::not_fn(has_column));
  });
}

}  // namespace

SweepRegion::SweepRegion(Program& program, const Totals& totals, const ir::Statement& seed)
    : program_(&program), totals_(&totals), nest_{{}, {{}}}, online_(program) {
  for (const ir::Loop& loop : seed.loops) {
    if (loop.index != totals.at(seed.target)) nest_.rows.push_back(loop);
  }
  if (!add(seed, match_loops(seed).value())) throw InternalError("a total cannot start a sweep");
}

std::optional<SweepRegion> SweepRegion::with(const ir::Statement& statement) const {
  const int target = program_->owner(statement.target);
  if (statement.kind != ir::Statement::Kind::Define || store_to(statement.target) || sources_.contains(target) ||
      program_->owners_read(statement).contains(target) ||
      (has_reduction(statement.value) && !totals_->contains(statement.target))) {
    return std::nullopt;
  }
  SweepRegion grown = *this;
  const auto renamed = grown.match_loops(statement);
  return renamed && grown.add(statement, *renamed) ? std::optional(grown) : std::nullopt;
}

Sweep SweepRegion::finish(const std::function<bool(int)>& is_needed) const {
  Nest nest = nest_;
  for (Phase& phase : nest.phases) {
    std::erase_if(phase.stores, [&](const Store& store) {
      return program_->tensor(store.tensor).role == ir::Role::Let && !is_needed(store.tensor);
    });
    for (Store& store : phase.stores) {
      if (!phase.spread.empty()) store.value = with_row_factors_together(store.value, phase.spread[0].index);
    }
  }
  std::erase_if(nest.phases, [](const Phase& phase) { return phase.stores.empty(); });
  return online_.finish(nest);
}

bool SweepRegion::add(const ir::Statement& statement, const Renaming& renamed) {
  Bounds bounds(*program_);
  bounds.bind(nest_.rows);
  Phase* phase = nest_.phases.data();
  std::set<int> taken;
  for (Phase& own : nest_.phases) bounds.bind(own.spread);
  for (const auto& [index, value] : renamed) {
    for (int used : value->free_indices) {
      if (!taken.insert(used).second) return false;
      const auto is_over_it = [&](const Phase& own) { return is_loop_of(own.spread, used); };
      const auto spread = std::ranges::find_if(nest_.phases, is_over_it);
      if (spread == nest_.phases.end()) continue;
      if (!phase->spread.empty()) return false;
      phase = &*spread;
    }
  }

  Store store = store_of(statement);
  for (Expr& index : store.indices) index = ir::substitute(index, renamed);
  bool is_available = true;
  const Expr value = ir::substitute(store.value, renamed);
  const Expr simple = bounds.simplify(value);
  // A total of a single term must stay a reduction.
  const bool is_lost = totals_->contains(statement.target) && (simple->op != value->op || simple->id != value->id);
  store.value = ir::rewrite(is_lost ? value : simple, [&](const Expr& expr) {
    const Store* source = expr->op == Op::Read ? store_to(expr->id) : nullptr;
    if (!source) return expr;
    is_available = is_available && same_values(expr->operands, source->indices);
    return ir::cast(program_->tensor(expr->id).type, source->value);
  });
  if (!is_available || node_count(store.value) > kMaxFusedNodes) return false;

  if (const auto total = totals_->find(statement.target); total != totals_->end()) {
    const bool is_wide = total->second >= 0;
    if (is_wide == phase->spread.empty() || (is_wide && !is_index(renamed.at(total->second), phase->spread[0].index)))
      return false;
    store.value = online_.add(store.value, nest_.rows, phase->spread);
    if (!store.value) return false;
  } else if (!phase->spread.empty() && phase->stores.empty()) {
    return false;
  }
  phase->stores.push_back(store);
  sources_.merge(program_->owners_read(statement));
  return true;
}

// Each of the statement's loops in terms of the rows and a column.
std::optional<SweepRegion::Renaming> SweepRegion::match_loops(const ir::Statement& statement) {
  Renaming renamed;
  for_each_node(statement, [&](const Expr& read) {
    const Store* source = read->op == Op::Read ? store_to(read->id) : nullptr;
    for (size_t axis = 0; source && axis < read->operands.size(); ++axis) {
      const Expr& extent = program_->tensor(read->id).shape[axis];
      for (const ir::Loop& loop : statement.loops) {
        const int64_t length = group_length(read->operands[axis], loop.index).value_or(1);
        if ((length == 1 && !is_index(read->operands[axis], loop.index)) || !same_value(extent * length, loop.extent))
          continue;
        const Expr member = ir::index(length == 1 ? -1 : phase_of_width(ir::integer(length)).spread[0].index);
        renamed.emplace(loop.index, length == 1 ? source->indices[axis] : source->indices[axis] * length + member);
      }
    }
  });
  const auto total = totals_->find(statement.target);
  if (renamed.empty()) {
    if (total == totals_->end()) return std::nullopt;
    for (const ir::Loop& loop : statement.loops) {
      if (loop.index == total->second) continue;
      const size_t position = renamed.size();
      if (position == nest_.rows.size() || !same_value(loop.extent, nest_.rows[position].extent)) return std::nullopt;
      renamed[loop.index] = ir::index(nest_.rows[position].index);
    }
    if (renamed.size() < nest_.rows.size()) return std::nullopt;
  }
  for (const ir::Loop& loop : statement.loops) {
    if (!renamed.contains(loop.index)) renamed[loop.index] = ir::index(phase_of_width(loop.extent).spread[0].index);
  }
  return renamed;
}

const Store* SweepRegion::store_to(int tensor) const {
  for (const Phase& phase : nest_.phases) {
    if (const auto found = std::ranges::find(phase.stores, tensor, &Store::tensor); found != phase.stores.end())
      return &*found;
  }
  return nullptr;
}

Phase& SweepRegion::phase_of_width(const Expr& width) {
  for (Phase& phase : nest_.phases) {
    if (same_values(extents_of(phase.spread), {width})) return phase;
  }
  return nest_.phases.emplace_back(Phase{.spread = {program_->add_loop(width)}});
}

}  // namespace tilewright::planning
