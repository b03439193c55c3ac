// Totals that share their scores, and the pointwise definitions that finish them, fused into one sweep.
#pragma once

#include <functional>
#include <optional>

#include "compiler/planning/online.h"

namespace tilewright::planning {

class SweepRegion {
 public:
  // `seed` is one of `totals`.
  SweepRegion(Program& program, const Totals& totals, const ir::Statement& seed);

  // The region with one more definition, where that is correct.
  std::optional<SweepRegion> with(const ir::Statement& statement) const;
  // Without the stores of lets that are not needed later.
  Sweep finish(const std::function<bool(int tensor)>& is_needed) const;

 private:
  using Renaming = std::map<int, ir::Expr>;

  bool add(const ir::Statement& statement, const Renaming& renamed);
  std::optional<Renaming> match_loops(const ir::Statement& statement);
  const Store* store_to(int tensor) const;
  Phase& phase_of_width(const ir::Expr& width);

  Program* program_;
  const Totals* totals_;
  Nest nest_;
  OnlineTotals online_;
  std::set<int> sources_;
};

}  // namespace tilewright::planning
