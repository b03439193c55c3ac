#include "compiler/ir/expr.h"

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "compiler/error.h"

namespace tilewright::ir {
namespace {

size_t mix(size_t seed, size_t value) { return (seed ^ value) * 0x9E3779B97F4A7C15ULL + (seed >> 29); }

Node node_of(Op op, ElementType type, std::vector<Expr> operands = {}, int id = -1) {
  Node node;
  node.op = op;
  node.type = type;
  node.id = id;
  node.operands = std::move(operands);
  return node;
}

bool equal_nodes(const Node* a, const Node* b, std::set<std::pair<const Node*, const Node*>>& known_equal) {
  if (a == b) return true;
  if (a->hash != b->hash || a->op != b->op || a->type != b->type || a->cast_type != b->cast_type || a->id != b->id ||
      a->integer != b->integer || std::bit_cast<uint64_t>(a->real) != std::bit_cast<uint64_t>(b->real) ||
      a->operands.size() != b->operands.size()) {
    return false;
  }
  if (a->operands.empty() || !known_equal.emplace(a, b).second) return true;
  return std::ranges::equal(a->operands, b->operands,
                            [&](const Expr& x, const Expr& y) { return equal_nodes(x.get(), y.get(), known_equal); });
}

}  // namespace

Expr make(Node node) {
  node.hash = mix(static_cast<size_t>(node.op), static_cast<size_t>(node.type));
  node.hash = mix(mix(mix(node.hash, node.id), node.integer), std::bit_cast<uint64_t>(node.real));
  std::set<int> free;
  if (node.op == Op::Index) free.insert(node.id);
  for (size_t i = 0; i < node.operands.size(); ++i) {
    node.hash = mix(node.hash, node.operands[i]->hash);
    for (int id : node.operands[i]->free_indices) {
      const bool bound_here = is_reduction(node.op) && i == 1 && id == node.id;
      if (!bound_here) free.insert(id);
    }
  }
  node.free_indices.assign(free.begin(), free.end());
  return std::make_shared<const Node>(std::move(node));
}

Expr with_operands(const Expr& original, std::vector<Expr> operands) {
  if (operands == original->operands) return original;
  Node node = *original;
  node.operands = std::move(operands);
  return make(std::move(node));
}

Expr integer(int64_t value) { return number(value, ElementType::I64); }
Expr boolean(bool value) { return number(value ? 1 : 0, ElementType::Bool); }

Expr real(double value, ElementType type) {
  Node node = node_of(Op::Real, type);
  node.real = value;
  return make(std::move(node));
}

Expr number(int64_t value, ElementType type) {
  if (is_float(type)) return real(static_cast<double>(value), type);
  Node node = node_of(Op::Integer, type);
  node.integer = value;
  return make(std::move(node));
}

Expr size(int id) { return make(node_of(Op::Size, ElementType::I64, {}, id)); }
Expr index(int id) { return make(node_of(Op::Index, ElementType::I64, {}, id)); }
Expr scalar(int id, ElementType stored) { return make(node_of(Op::Scalar, value_type(stored), {}, id)); }

Expr read(int tensor, ElementType stored, std::vector<Expr> indices) {
  return make(node_of(Op::Read, value_type(stored), std::move(indices), tensor));
}

Expr cast(ElementType to, const Expr& value) {
  if (to == value->type || (value->op == Op::Cast && value->cast_type == to)) return value;
  Node node = node_of(Op::Cast, value_type(to), {value});
  node.cast_type = to;
  return make(std::move(node));
}

Expr unary(Op op, const Expr& a) { return make(node_of(op, a->type, {a})); }

Expr binary(Op op, const Expr& a, const Expr& b) {
  if (a->type != b->type) throw InternalError("the operands of an operation differ in type");
  return make(node_of(op, is_comparison(op) ? ElementType::Bool : a->type, {a, b}));
}

Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  if (a->type != b->type) throw InternalError("the branches of a `where` differ in type");
  return make(node_of(Op::Where, a->type, {condition, a, b}));
}

Expr reduce(Op op, int index, const Expr& extent, const Expr& term) {
  Node node = node_of(op, is_arg_reduction(op) ? ElementType::I64 : term->type, {extent, term}, index);
  node.cast_type = term->type;
  return make(std::move(node));
}

bool equal(const Expr& a, const Expr& b) {
  std::set<std::pair<const Node*, const Node*>> known_equal;
  return equal_nodes(a.get(), b.get(), known_equal);
}

bool uses_index(const Expr& expr, int index) { return std::ranges::binary_search(expr->free_indices, index); }

bool any_node(const Expr& root, const std::function<bool(const Expr&)>& predicate) {
  // Most walks are short, and would otherwise spend their time allocating.
  std::byte room[2048];
  std::pmr::monotonic_buffer_resource memory(room, sizeof(room));
  std::pmr::unordered_set<const Node*> seen(32, &memory);
  const auto walk = [&](const auto& self, const Expr& expr) -> bool {
    if (!seen.insert(expr.get()).second) return false;
    return std::ranges::any_of(expr->operands, [&](const Expr& operand) { return self(self, operand); }) ||
           predicate(expr);
  };
  return walk(walk, root);
}

void for_each_node(const Expr& root, const std::function<void(const Expr&)>& visit) {
  any_node(root, [&](const Expr& expr) {
    visit(expr);
    return false;
  });
}

bool reads_tensor(const Expr& root, int tensor) {
  return any_node(root, [&](const Expr& expr) { return expr->op == Op::Read && expr->id == tensor; });
}

Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& replace) {
  std::unordered_map<const Node*, Expr> rebuilt;
  for_each_node(root, [&](const Expr& expr) {
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(rebuilt.at(operand.get()));
    rebuilt[expr.get()] = replace(with_operands(expr, std::move(operands)));
  });
  return rebuilt.at(root.get());
}

Expr substitute(const Expr& root, const std::map<int, Expr>& replacements) {
  std::unordered_map<const Node*, Expr> rebuilt;
  const std::function<Expr(const Expr&)> walk = [&](const Expr& expr) -> Expr {
    if (std::ranges::none_of(expr->free_indices, [&](int id) { return replacements.contains(id); })) return expr;
    if (expr->op == Op::Index) return replacements.at(expr->id);
    if (const auto found = rebuilt.find(expr.get()); found != rebuilt.end()) return found->second;
    std::vector<Expr> operands;
    if (is_reduction(expr->op) && replacements.contains(expr->id)) {
      std::map<int, Expr> unshadowed = replacements;
      unshadowed.erase(expr->id);
      operands = {walk(expr->extent()), substitute(expr->term(), unshadowed)};
    } else {
      for (const Expr& operand : expr->operands) operands.push_back(walk(operand));
    }
    return rebuilt[expr.get()] = with_operands(expr, std::move(operands));
  };
  return walk(root);
}

}  // namespace tilewright::ir
