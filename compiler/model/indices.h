// Linear reasoning about one statement's indices, which holds at every size. It undoes what views and masks leave
// behind once they are written out.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "compiler/planning/bounds.h"

namespace tilewright::model {

class Indices {
 public:
  Indices(const planning::Program& program, const ir::Statement& statement);

  // The statement's loops, and those of its reductions.
  const std::vector<ir::Loop>& loops() const { return loops_; }
  // An expression that gains nothing keeps its spelling.
  ir::Expr simplify(const ir::Expr& root);
  // Whether a read is within its tensor wherever `condition` holds.
  bool is_inside(const ir::Expr& read, const ir::Expr& condition);

 private:
  // A constant and multiples of other expressions, in the order in which those first appear.
  struct Linear {
    std::vector<std::pair<ir::Expr, int64_t>> terms;
    int64_t constant = 0;

    void add(const ir::Expr& expr, int64_t factor, int depth = 0);
    void join_quotients();
    ir::Expr written() const;
  };

  bool cannot_wrap(const ir::Expr& expr);
  bool at_most(const ir::Expr& a, const ir::Expr& b, int gap);  // Whether a + gap <= b.
  ir::Expr simplified(const ir::Expr& expr);
  ir::Expr divided(const ir::Expr& expr);
  ir::Expr without_own_guard(const ir::Expr& where) const;
  ir::Expr by_branch(const ir::Expr& where);
  ir::Expr without_first_case(const ir::Expr& where);

  const planning::Program& program_;
  planning::Bounds bounds_;
  bool is_in_branch_ = false;
  std::vector<ir::Loop> loops_;
};

}  // namespace tilewright::model
