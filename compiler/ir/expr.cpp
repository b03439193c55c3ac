#include "compiler/ir/expr.h"

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <set>
#include <utility>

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

bool equal_nodes(const Node* a, const Node* b, std::pmr::set<std::pair<const Node*, const Node*>>& known_equal) {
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
  std::vector<int>& free = node.free_indices;
  free.clear();
  if (node.op == Op::Index) free.push_back(node.id);
  int depth = 0;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    node.hash = mix(node.hash, node.operands[i]->hash);
    depth = std::max(depth, node.operands[i]->reduction_depth);
    for (int id : node.operands[i]->free_indices) {
      const bool bound_here = is_reduction(node.op) && i == 1 && id == node.id;
      const auto place = std::ranges::lower_bound(free, id);
      if (!bound_here && (place == free.end() || *place != id)) free.insert(place, id);
    }
  }
  node.reduction_depth = depth + (is_reduction(node.op) ? 1 : 0);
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
  if (op == Op::Random) return make(node_of(op, ElementType::F32, {a, b}));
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

Expr ranked(Op op, int index, const Expr& extent, const Expr& term, const Expr& place) {
  Node node = node_of(op, ElementType::I64, {extent, term, place}, index);
  node.cast_type = term->type;
  return make(std::move(node));
}

bool equal(const Expr& a, const Expr& b) {
  if (a == b || a->hash != b->hash) return a == b;
  std::byte room[4096];
  std::pmr::monotonic_buffer_resource memory(room, sizeof(room));
  std::pmr::set<std::pair<const Node*, const Node*>> known_equal(&memory);
  return equal_nodes(a.get(), b.get(), known_equal);
}

bool uses_index(const Expr& expr, int index) { return std::ranges::binary_search(expr->free_indices, index); }

void add_distinct(std::vector<Expr>& list, const Expr& expr) {
  if (std::ranges::none_of(list, [&](const Expr& known) { return equal(known, expr); })) list.push_back(expr);
}

}  // namespace tilewright::ir
