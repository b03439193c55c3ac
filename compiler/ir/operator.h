// A checked operator, its type parameters bound.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/walk.h"
#include "runtime/plan/plan.h"

namespace tilewright::ir {

enum class Role { Input, Const, InOut, Output, Scalar, Let };

// Of a parameter.
constexpr bool is_written(Role role) { return role == Role::Output || role == Role::InOut; }

// A tensor or, with the role Scalar, a value passed at launch.
struct Tensor {
  std::string name;
  Role role = Role::Input;
  ElementType type = ElementType::F32;  // A `let` of the source has a value type.
  std::vector<Expr> shape;              // Of integers and sizes alone.
};

struct Loop {
  int index = 0;
  Expr extent;  // In a `for`, it may use earlier indices and read tensors other than the target.
};

std::vector<Expr> indices_of(const std::vector<Loop>& loops);
std::vector<Expr> extents_of(const std::vector<Loop>& loops);
// Those of `loops` whose index `expr` uses, in their order.
std::vector<Loop> loops_used(const Expr& expr, std::vector<Loop> loops);

struct Statement {
  enum class Kind {
    Define,      // `indices` are the loops' own, over the whole shape; `value` sees the target as it was before.
    Assign,      // `for …: t[…] = e`
    Accumulate,  // `for …: t[…] += e`
  };

  Kind kind = Kind::Define;
  int target = 0;
  std::vector<Loop> loops;  // Outermost first.
  std::vector<Expr> indices;
  // Has the target's value type; the store rounds or saturates. During a `for`, a 16-bit float target
  // is held unrounded, and it is rounded once when the statement ends.
  Expr value;

  // The loops' extents, the indices and the value.
  std::vector<Expr> expressions() const;
};

using Statements = std::vector<Statement>;

// These take in all of a statement's expressions.
void transform(Statement& statement, const Rewriter& change);
void for_each_node(const Statement& statement, const Visitor& visit);
bool reads_tensor(const Statement& statement, int tensor);
std::vector<Expr> reads_of(const Statement& statement, int tensor);  // The distinct ones.

struct Operator {
  std::string name;
  std::vector<std::pair<std::string, ElementType>> type_arguments;
  std::vector<std::pair<std::string, int64_t>> constant_arguments;
  std::vector<std::string> sizes;
  std::vector<Tensor> tensors;  // Inputs in the order of declaration, then outputs, then lets.
  Statements statements;
  std::vector<std::string> index_names;  // Each loop and each reduction binds an index of its own.
  // A gradient finds the winner of each `max` by an argmax, which may then be over nothing, and gives 0.
  bool allows_empty_argmax = false;

  int add_index(std::string index_name) {
    index_names.push_back(std::move(index_name));
    return static_cast<int>(index_names.size()) - 1;
  }

  int add_tensor(Tensor tensor) {
    tensors.push_back(std::move(tensor));
    return static_cast<int>(tensors.size()) - 1;
  }
};

}  // namespace tilewright::ir
