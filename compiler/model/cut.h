// Cuts a model into pieces: small ordinary operators, each of about one launch. It needs neither Halide nor LLVM.
#pragma once

#include <string>
#include <vector>

#include "compiler/problem.h"
#include "runtime/plan/model.h"

namespace tilewright::model {

struct Piece {
  std::string name;              // Made from `text`, so equal pieces have one name in every model.
  std::string text;              // A whole `.tw` file, with one operator and no type parameters.
  std::vector<SizeRange> sizes;  // One for each of its sizes. Those that the problem fixes are written as numbers.
  int calls = 0;
  bool prepares = false;  // All of its calls run once, when the weights are bound, so its speed hardly matters.
  // For each parameter, the model's parameter that the first call passes, or -1 for a temporary or a slice. What a user
  // gives or states for that one holds here too.
  std::vector<int> origins;
  std::vector<int> lines;  // Of the model's source, for the first call.
};

struct Cut {
  std::vector<Piece> pieces;  // The distinct ones, in the order of their first calls.
  plan::Model model;          // It holds only within the problem's sizes.
};

// Takes any operator but a gradient, whether or not `is_model` (compiler/one_plan.h) holds. Throws UserError.
Cut cut(const Problem& problem);

}  // namespace tilewright::model
