// Visiting and rebuilding expressions. A walk meets a shared subexpression once.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "compiler/ir/expr.h"

namespace tilewright::ir {

using Predicate = std::function<bool(const Expr&)>;
using Visitor = std::function<void(const Expr&)>;
using Rewriter = std::function<Expr(const Expr&)>;

// Operands come before their users.
bool any_node(std::span<const Expr> roots, const Predicate& matches);
bool any_node(const Expr& root, const Predicate& matches);
void for_each_node(std::span<const Expr> roots, const Visitor& visit);
void for_each_node(const Expr& root, const Visitor& visit);

bool reads_tensor(const Expr& root, int tensor);
size_t node_count(const Expr& root);
// The distinct matching nodes that lie inside no other match.
std::vector<Expr> outermost(const Expr& root, const Predicate& matches);

// Rebuilds `root` from the leaves up, passing each node, with its new operands, through `replace`.
Expr rewrite(const Expr& root, const Rewriter& replace);
// Walks from the root down. Where `replace` gives an expression, that stands for the node and the walk stops.
Expr replace_outermost(const Expr& root, const Rewriter& replace);
// Replaces free indices. No reduction in `root` may bind an index that is free in a replacement.
Expr substitute(const Expr& root, const std::map<int, Expr>& replacements);

}  // namespace tilewright::ir
