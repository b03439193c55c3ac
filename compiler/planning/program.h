// An operator on its way to launches: the IR, the sizes that it must serve, and where each tensor lives.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/problem.h"

namespace tilewright::planning {

enum class Place { Parameter, Workspace, Shared };

struct Storage {
  Place place = Place::Parameter;
  int owner = 0;         // The tensor whose memory this is; another one for a view.
  int row_multiple = 1;  // Rows are padded to a multiple of this many elements.
};

struct Program {
  // Fixed sizes become constants. `dense` code may assume contiguous, aligned parameters.
  Program(const Problem& problem, bool dense);

  const ir::Tensor& tensor(int id) const { return op.tensors[id]; }
  int owner(int id) const { return storage[id].owner; }
  bool is_dense(int id) const { return dense || storage[id].place != Place::Parameter; }

  int add_temporary(const std::string& name, ElementType type, std::vector<ir::Expr> shape,
                    Place place = Place::Workspace);
  // The memory of `of` under another type or shape.
  int view(int of, ElementType type, const std::vector<ir::Expr>& shape);
  ir::Loop add_loop(const std::string& name, ir::Expr extent);
  std::vector<ir::Loop> loops_over(const std::vector<ir::Expr>& shape);
  ir::Expr read(int tensor, std::vector<ir::Expr> indices) const;
  // `target[loops] = value`
  ir::Statement define(int target, const std::vector<ir::Loop>& loops, const ir::Expr& value) const;

  ir::Operator op;
  std::vector<SizeRange> sizes;
  Target target;
  bool allow_atomics;
  bool dense;
  std::vector<Storage> storage;  // One for each tensor.
  // For the cost models, by index: the usual length of a loop whose extent comes from data.
  std::map<int, ir::Expr> typical_extents;
};

std::vector<ir::Expr> extents_of(const std::vector<ir::Loop>& loops);

// Passes each expression of a statement through `change`.
void transform(ir::Statement& statement, const std::function<ir::Expr(const ir::Expr&)>& change);
// Every distinct node of a statement's expressions.
void for_each_node(const ir::Statement& statement, const std::function<void(const ir::Expr&)>& visit);
std::vector<ir::Expr> reads_of(const ir::Statement& statement, int tensor);

template <typename T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tilewright::planning
