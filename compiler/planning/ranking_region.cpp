#include "compiler/planning/ranking_region.h"

#include <algorithm>
#include <map>

#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/rankings.h"
#include "compiler/planning/work.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// The rest of a block's shared memory is for the lists that it sorts.
constexpr double kMaxSharedBytes = 24 * 1024;

template <typename T>
std::vector<T> after(size_t count, const std::vector<T>& list) {
  return {list.begin() + count, list.end()};
}

}  // namespace

RankingRegion::RankingRegion(Program& program, const ir::Statement& ranking)
    : program_(&program), rows_(extents_of(ranking.loops)) {
  rows_.pop_back();
}

std::optional<RankingRegion> RankingRegion::with(const ir::Statement& statement) const {
  const int target = program_->owner(statement.target);
  const auto reads_target = [&](const ir::Statement& one) { return program_->owners_read(one).contains(target); };
  const std::vector<Expr> extents = extents_of(statement.loops);
  if (statement.kind != ir::Statement::Kind::Define || extents.size() < rows_.size() ||
      !std::equal(rows_.begin(), rows_.end(), extents.begin(), same_value) || writes(target) ||
      reads_target(statement) || std::ranges::any_of(statements_, reads_target) || !reads_own_rows(statement) ||
      !is_worthwhile(statement)) {
    return std::nullopt;
  }
  RankingRegion grown = *this;
  grown.statements_.push_back(statement);
  return grown.fits_shared_memory() ? std::optional(grown) : std::nullopt;
}

bool RankingRegion::writes(int tensor) const {
  return std::ranges::any_of(statements_, [&](const ir::Statement& statement) {
    return program_->owner(statement.target) == program_->owner(tensor);
  });
}

// Of what the region writes, as it was written.
bool RankingRegion::reads_own_rows(const ir::Statement& statement) const {
  return !ir::any_node(statement.value, [&](const Expr& expr) {
    if (expr->op != Op::Read || !writes(expr->id)) return false;
    return std::ranges::count(statements_, expr->id, &ir::Statement::target) == 0 ||
           !std::equal(statement.indices.begin(), statement.indices.begin() + rows_.size(), expr->operands.begin(),
                       ir::equal);
  });
}

bool RankingRegion::is_worthwhile(const ir::Statement& statement) const {
  Bounds bounds(*program_);
  const auto has_many_places = [&](const ir::Statement& one) {
    return is_ranking(one) && bounds.most(one.loops.back().extent) > kMostRankedInBlock;
  };
  const bool follows =
      ir::any_node(statement.value, [&](const Expr& expr) { return expr->op == Op::Read && writes(expr->id); });
  if (!follows && std::ranges::any_of(statements_, is_ranking)) return false;
  if (!statements_.empty() && (has_many_places(statement) || has_many_places(statements_[0]))) return false;
  // Earlier launches work through a long row, so its terms cannot come from this one.
  if (is_ranking(statement)) {
    return statement.loops.size() == rows_.size() + 1 &&
           (!follows || bounds.most(statement.value->extent()) <= kMostRankedInBlock);
  }
  bounds.bind(statement.loops);
  return work_of(bounds, after(rows_.size(), statement.loops), statement.value) <= kMostWorkBesideRanking &&
         !ir::any_node(statement.value, [&](const Expr& expr) {
           return !follows && expr->op == Op::Sum && match_contraction(*program_, expr, statement.loops);
         });
}

bool RankingRegion::is_read_after(size_t position) const {
  return std::any_of(statements_.begin() + position + 1, statements_.end(), [&](const ir::Statement& later) {
    return ir::reads_tensor(later.value, statements_[position].target);
  });
}

bool RankingRegion::fits_shared_memory() const {
  double bytes = 0;
  for (size_t i = 0; i < statements_.size(); ++i) {
    const ir::Tensor& target = program_->tensor(statements_[i].target);
    if (is_read_after(i)) bytes += Bounds(*program_).most(after(rows_.size(), target.shape)) * unit_bytes(target.type);
  }
  return bytes <= kMaxSharedBytes;
}

Nest RankingRegion::finish(const std::function<bool(int)>& is_needed) const {
  Nest nest{program_->loops_over(rows_), {}};
  const size_t rank = rows_.size();
  std::map<int, int> copies;  // In shared memory.
  for (size_t i = 0; i < statements_.size(); ++i) {
    const ir::Statement& statement = statements_[i];
    std::map<int, Expr> renamed;
    for (size_t axis = 0; axis < rank; ++axis) renamed[statement.loops[axis].index] = ir::index(nest.rows[axis].index);
    const Expr value = ir::rewrite(ir::substitute(statement.value, renamed), [&](const Expr& expr) {
      const bool is_copied = expr->op == Op::Read && copies.contains(expr->id);
      return is_copied ? program_->read(copies[expr->id], after(rank, expr->operands)) : expr;
    });
    Phase phase{.spread = after(rank, statement.loops)};
    const ir::Tensor target = program_->tensor(statement.target);
    if (target.role != ir::Role::Let || is_needed(program_->owner(statement.target)))
      phase.stores.push_back({statement.target, indices_of(joined(nest.rows, phase.spread)), value});
    if (is_read_after(i)) {
      const int copy = program_->add_temporary(target.name, target.type, after(rank, target.shape), Place::Shared);
      phase.stores.push_back({copies[statement.target] = copy, indices_of(phase.spread), value});
    }
    if (!phase.stores.empty()) nest.phases.push_back(phase);
  }
  return nest;
}

std::vector<Expr> rankings_of(const Nest& nest) {
  std::vector<Expr> rankings;
  for (const Phase& phase : nest.phases) {
    if (!phase.stores.empty() && ir::is_ranked(phase.stores[0].value->op)) rankings.push_back(phase.stores[0].value);
  }
  return rankings;
}

}  // namespace tilewright::planning
