// Ranked reductions: top-k and sort.
#pragma once

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

// Up to this many terms, or places, one block can rank a row.
inline constexpr int64_t kMostRankedInBlock = 4096;

// Afterwards a ranked reduction is only ever a *ranking*: the whole value of a definition
// `order[rows, r < k] = argmax[j < n](e, r)`, where k <= n are made of sizes. All places of one order read that tensor.
// What cannot be written so becomes ordinary reductions, which keep the ranked one's index.
void expose_rankings(Program& program, ir::Statements& statements);

inline bool is_ranking(const ir::Statement& statement) { return ir::is_ranked(statement.value->op); }

// Whether `root` reads the result of a ranking.
bool reads_order(const Program& program, const ir::Expr& root);

// A value of the term's type that comes before none of the terms. `bounds` has the term's indices.
ir::Expr last_term(Bounds& bounds, const ir::Expr& ranked);

// The bits of a float, as a signed integer of its width. The language has no word for this cast.
ir::Expr float_bits(const ir::Expr& value);
inline bool is_float_bits(const ir::Node& node) { return node.op == ir::Op::Cast && node.integer == 1; }
inline bool is_float_bits(const ir::Expr& expr) { return is_float_bits(*expr); }

}  // namespace tilewright::planning
