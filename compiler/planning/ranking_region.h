// A ranking, with the short definitions that lead to it or follow from it within each row. Each is a phase, and what
// later ones read is in the row's shared tensors.
#pragma once

#include <functional>
#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::planning {

// The most terms that a definition may compute for each row, and still join.
inline constexpr double kMostWorkBesideRanking = 0x1p13;

class RankingRegion {
 public:
  // With the rows of `ranking`, and no statement yet.
  RankingRegion(Program& program, const ir::Statement& ranking);

  // The region with one more definition, where that is correct and worthwhile.
  std::optional<RankingRegion> with(const ir::Statement& statement) const;
  // Without the stores of lets that are not needed later.
  Nest finish(const std::function<bool(int tensor)>& is_needed) const;

 private:
  bool writes(int tensor) const;
  bool reads_own_rows(const ir::Statement& statement) const;
  bool is_worthwhile(const ir::Statement& statement) const;
  bool fits_shared_memory() const;
  bool is_read_after(size_t position) const;

  Program* program_;
  std::vector<ir::Expr> rows_;  // Their extents.
  ir::Statements statements_;
};

// The nest's ranked reductions: it has some only if it comes from such a region.
std::vector<ir::Expr> rankings_of(const Nest& nest);

}  // namespace tilewright::planning
