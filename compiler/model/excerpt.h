// A group of a model's statements as an operator of its own, in which nothing tells where it came from.
#pragma once

#include <vector>

#include "compiler/model/draft.h"

namespace tilewright::model {

struct Excerpt {
  ir::Operator op;           // Its name is a label for its kind. Its indices have no names.
  std::vector<int> tensors;  // The draft's, for each of its own. It may see a let in another shape.
  std::vector<int> sizes;    // Likewise.
};

Excerpt excerpt_of(const Draft& draft, const Flow& flow, const std::vector<int>& group);

// Gives statements the same loops, so that they can share a launch. A product with a vector gets a row, which tensor
// cores need.
void align_rows(const Draft& draft, Excerpt& excerpt);

}  // namespace tilewright::model
