// The steps of a first-order recurrence as values that compose.
#pragma once

#include <vector>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

// The function x -> scale * x + offset; or, with a scale of 1, x -> combine(x, offset) for a minimum, a maximum
// or a product.
struct Link {
  ir::Expr scale;
  ir::Expr offset;
};

class LinkAlgebra {
 public:
  // With `resets`, a scale of -0 means that the function ignores x, even a NaN.
  LinkAlgebra(ir::Op combine, ElementType type, bool scales, bool resets)
      : combine_(combine), type_(type), scales_(scales), resets_(resets) {}

  ElementType type() const { return type_; }
  ir::Op combine() const { return combine_; }
  bool has_scale() const { return scales_; }
  // Whether links may compose in any order. Some of a product's factors can leave the range that all of them keep.
  bool commutes() const { return !scales_ && combine_ != ir::Op::Mul; }
  ir::Expr reset() const;
  ir::Expr apply(const Link& link, const ir::Expr& x) const;
  Link then(const Link& first, const Link& second) const;
  // Of one link or more, in order; cheaper than `then` for each.
  Link in_order(const std::vector<Link>& links) const;
  // The x for which `apply` gives the offset, where the scale is 1.
  ir::Expr neutral() const;

 private:
  ir::Expr ignores_input(const Link& link) const;

  ir::Op combine_;
  ElementType type_;
  bool scales_;
  bool resets_;
};

// A recurrence's link in each turn.
struct Links {
  LinkAlgebra algebra;
  Link link;
};

// Links stored in one or two tensors.
struct LinkTensors {
  LinkTensors(planning::Program& program, const LinkAlgebra& algebra, const std::vector<ir::Expr>& shape,
              planning::Place place);

  Link read(const planning::Program& program, const std::vector<ir::Expr>& at) const;
  std::vector<planning::Store> write(const std::vector<ir::Expr>& at, const Link& link) const;

  int scale = -1;
  int offset;
};

// The reduction that joins its terms by `combine`: Add, Mul, Min or Max.
ir::Expr combine_over(ir::Op combine, const ir::Loop& loop, const ir::Expr& term);

Link choose_link(const ir::Expr& condition, const Link& a, const Link& b);

}  // namespace tilewright::schedules
