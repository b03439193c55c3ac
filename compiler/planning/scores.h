// Recognises a total: a reduction whose term, with its lets written out, is a pointwise function of products.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "compiler/planning/program.h"

namespace tilewright::planning {

// By tensor, the lets that have the same value wherever they are computed.
using Lets = std::map<int, ir::Statement>;

struct MatchedTotal {
  ir::Expr reduction;
  std::vector<ir::Loop> loops;
  std::map<int, ir::Expr> origins;  // Of each of those loops, in terms of the given ones.
  int column = -1;
  std::set<int> lets;  // That it computes for itself.
};

// `loops` are those that `reduction` uses.
std::optional<MatchedTotal> match_total(Program& program, const Lets& lets, const ir::Expr& reduction,
                                        const std::vector<ir::Loop>& loops);

// The 16-bit type in which the operands of a score meet.
std::optional<ElementType> operand_type_of(const Program& program, const ir::Expr& score);

}  // namespace tilewright::planning
