// Statements over rows in sorted order.
//
// Until steps are formed, a product over groups is written as an ordinary one, so that it fuses as those do. A read of
// a *marker*, a tensor that is never stored, stands for what is special: for the group of the row in hand, or as a
// factor for the range of the terms that count. A sort is an assignment to each of its results.
#pragma once

#include <deque>
#include <span>

#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/masks.h"
#include "compiler/planning/steps.h"

namespace tilewright::planning {

// Whether each part of `other` is one of `condition`.
bool implies(const ir::Expr& condition, const ir::Expr& other);

// How many groups `key` chooses among at a position along an axis, as `key` or `key * 64 + j` does; or null. Any key
// out of their range is then out of the axis's.
ir::Expr groups_chosen(const ir::Expr& key, const ir::Expr& position, const ir::Expr& extent, Bounds& bounds);

struct Sort {
  Routing routing;
  ir::Loop row;
  int marker = -1;
  bool is_current = true;  // Nothing that its key reads has been written since.

  // `root`, at the item that is in `row`. The `items` stand for the routing's own.
  ir::Expr sorted(const ir::Expr& root, const std::vector<ir::Loop>& items) const;
  // `root`, with `group` wherever `key` chooses among this sort's groups.
  ir::Expr with_group(const Program& program, const ir::Expr& root, const ir::Expr& key, const ir::Expr& group,
                      Bounds& bounds) const;
};

class SortedRows {
 public:
  explicit SortedRows(Program& program);

  Program& program() const { return program_; }
  // Null past the limits. Items that fail one of `masks` may be left out of their groups, or where `is_exact` must be.
  const Sort* sort_by(const std::vector<ir::Loop>& items, const ir::Expr& key, const ir::Expr& groups,
                      const Masks& masks, bool is_exact);
  // The sort whose places `position` reads, if it is such a read.
  const Sort* sort_placing(const ir::Expr& position) const;
  // Defines a temporary over `loops`, and reads it.
  ir::Expr stored(const std::string& name, const ir::Expr& value, const std::vector<ir::Loop>& loops, ElementType type);
  bool reads_stored(const ir::Expr& root) const;
  // A factor for a sum over all rows, which takes only these.
  ir::Expr range_marker(const ir::Expr& first, const ir::Expr& length) const;

  // `unsorts` where it is a definition that only brings stored rows back into the order of their items.
  void append(const ir::Statement& statement, bool unsorts = false);
  const ir::Statements& statements() const { return statements_; }

  // grouped_steps.cpp
  std::vector<Step> steps(const Totals& totals);

 private:
  struct Stored {
    ir::Expr value;  // With its loops renamed by their positions.
    int tensor;
  };

  std::optional<Step> as_grouped(Nest nest) const;
  GroupedProduct over_groups(Nest nest, const Sort& sort) const;
  // Makes the step that computes the sorted rows put them in their places itself.
  bool scatter_from_source(std::vector<Step>& steps, size_t copy) const;

  Program& program_;
  int range_marker_;
  std::deque<Sort> sorts_;
  std::vector<Stored> current_;
  std::set<int> stored_;
  std::set<ir::Expr> unsorting_;  // The values of such statements.
  ir::Statements statements_;
};

// grouped_sums.cpp: products whose terms are the rows of a group.
// For `sum[i < m](where(key[i] == g, ...))` and `sum[i < length[g]](... x[start[g] + i] ...)`; or null.
ir::Expr sum_over_group(SortedRows& rows, const ir::Expr& sum, const std::vector<ir::Loop>& loops);
// For `for ...: t[key[i], j, r] += a[i, j] * b[i, r]`, which may go on in other slices of `t`. Appends a definition for
// the first of `loops`, and gives their number.
size_t add_scattered_products(SortedRows& rows, std::span<const ir::Statement> loops);

}  // namespace tilewright::planning
