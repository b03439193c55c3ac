// Definitions that share rows, fused into one nest. Each is substituted into its readers, which need its value for the
// row or for their own element. Scatters that need no order (`scatters.h`) may join too.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "compiler/planning/nest.h"

namespace tilewright::planning {

class Region {
 public:
  Region(Program& program, const ir::Statement& seed);

  // The region with one more statement, where that is correct and worthwhile.
  std::optional<Region> with(const ir::Statement& statement) const;
  // Likewise for a reduction over the same rows that shares no input with it.
  std::optional<Region> with_stranger(const ir::Statement& statement) const;
  // Without the stores of lets that are not needed later.
  Nest finish(const std::function<bool(int tensor)>& is_needed) const;

 private:
  using Renaming = std::map<int, ir::Expr>;

  ir::Statement in_groups(const ir::Statement& statement) const;
  ir::Statement in_flat_rows(const ir::Statement& statement) const;
  bool admits_scatter(const Store& store, const ir::Statement& statement) const;
  bool repeats_long_search(const ir::Statement& scatter) const;
  bool has_rows_of_own() const;
  bool reduces_blocks_of_row(const ir::Statement& statement, const std::vector<ir::Loop>& spread) const;
  bool reduces_blocks(const Phase& phase) const;
  void share(Phase& phase, Store store);
  // A read of what such a phase stores, from a copy in shared memory. Null for any other read.
  ir::Expr read_of_block(const ir::Expr& read, const Phase& reader);
  Phase& phase_over(const std::vector<ir::Loop>& spread);
  std::optional<Renaming> match_rows(const ir::Statement& statement) const;
  std::optional<Renaming> match_rows_by_shape(const ir::Statement& statement) const;
  bool is_safe_in_place() const;
  bool is_in_same_row(const ir::Expr& read, const Store& store) const;

  Program* program_;
  Nest nest_;
  bool takes_strangers_ = false;
  std::map<int, int> shared_copies_;
  std::set<int> scattered_;  // The owners of what scatters write. Nothing in the region reads them.
};

}  // namespace tilewright::planning
