// Definitions that share rows, fused into one nest. Each is substituted into its readers, which need its value for the
// row or for their own element.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::planning {

class Region {
 public:
  Region(Program& program, const ir::Statement& seed) : program_(&program), nest_(nest_of(seed)) {}

  // The region with one more definition, where that is correct and worthwhile.
  std::optional<Region> with(const ir::Statement& statement) const;
  // Without the stores of lets that are not needed later.
  Nest finish(const std::function<bool(int tensor)>& is_needed) const;

 private:
  using Renaming = std::map<int, ir::Expr>;

  ir::Statement in_groups(const ir::Statement& statement) const;
  bool has_rows_of_own() const;
  Phase& phase_over(const std::vector<ir::Loop>& spread);
  std::optional<Renaming> match_rows(const ir::Statement& statement) const;
  std::optional<Renaming> match_rows_by_shape(const ir::Statement& statement) const;
  bool is_safe_in_place() const;
  bool is_in_same_row(const ir::Expr& read, const Store& store) const;

  Program* program_;
  Nest nest_;
};

}  // namespace tilewright::planning
