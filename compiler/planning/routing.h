// Products over rows that data puts in groups, as `w[expert[i], j, r]` does.
#pragma once

#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::planning {

// The sort keeps a table of counts in shared memory, and each of its blocks adds up those of all the others.
inline constexpr int64_t kMostGroups = 4096;
inline constexpr int64_t kMostRoutedRows = 1 << 24;

// A stable sort of items by their keys. Those whose key is out of range follow, as one more group, and then any that
// are not wanted.
struct Routing {
  std::vector<ir::Loop> items;
  ir::Expr key;
  ir::Expr groups;
  ir::Expr is_wanted = ir::boolean(true);

  // Its results, all `i32` tensors.
  int order = -1;     // For each sorted row, its item's row-major position.
  int places = -1;    // For each item, its row.
  int starts = -1;    // For each group, its first row; then the number of rows.
  int descents = -1;  // Of rank 0: the items whose group comes before that of the last. Without any, no row moves.

  bool has_unwanted() const { return is_wanted->op != ir::Op::Integer; }
  int extra_groups() const { return has_unwanted() ? 2 : 1; }
};

struct GroupedProduct {
  Nest nest;
  std::optional<Routing> routing;  // Where the rows were sorted.
  // Without `first`, the nest's first row is the group and its m the sorted rows. Each takes only those of its own.
  // With it, the sums take only `length` terms from there on. Both depend on the batches alone.
  ir::Expr first;
  ir::Expr length;
};

}  // namespace tilewright::planning
