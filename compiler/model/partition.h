// A model's statements in groups, which can run one after another in the order of their places.
#pragma once

#include <vector>

#include "compiler/model/draft.h"

namespace tilewright::model {

class Partition {
 public:
  // Each statement starts as a group of its own.
  Partition(const Draft& draft, const Flow& flow);

  // Those that a statement must follow: the last writers of what it touches, and the readers of what it overwrites.
  const std::vector<int>& before(int statement) const { return before_[statement]; }
  const std::vector<int>& after(int statement) const { return after_[statement]; }

  // These take any statement of a group.
  const std::vector<int>& members(int statement) const { return groups_[group_of_[statement]].members; }
  double place(int statement) const { return groups_[group_of_[statement]].place; }
  bool are_together(int a, int b) const { return group_of_[a] == group_of_[b]; }
  // Fails where the group would be too large for a piece, or another would have to run within it.
  bool merge(const std::vector<int>& statements);

  std::vector<std::vector<int>> in_order() const;

 private:
  struct Group {
    std::vector<int> members;  // Ascending.
    double place = 0;
  };

  const Draft& draft_;
  const Flow& flow_;
  std::vector<std::vector<int>> before_;
  std::vector<std::vector<int>> after_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;
};

}  // namespace tilewright::model
