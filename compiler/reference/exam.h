// Sets a check of bounded cost that can tell a wrong kernel, at any size.
#pragma once

#include "compiler/reference/reference.h"

namespace tilewright::reference {

// The kernel is to be given the arguments `in_pattern`, by the pattern of the premises.
struct Exam {
  Premises premises;
  Expectation expectation;

  // Whether there was work enough for a fair sample of each result.
  bool is_complete() const;
};

// Where the floats of `arguments` are random, it counts on errors cancelling, and turns to a pattern if need be.
Exam set_exam(const ir::Operator& op, const Arguments& arguments, const Sampling& sampling, bool are_random);

}  // namespace tilewright::reference
