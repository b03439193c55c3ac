// The backward half of a gradient: it carries adjoints from the last statement to the first.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "compiler/gradient/replay.h"
#include "compiler/gradient/transpose.h"

namespace tilewright::gradient {

class Sweep {
 public:
  // `builder` holds the replayed statements; `wanted` are the inputs whose gradients are asked for, and
  // `constants` are lets whose adjoints are zero. `stored` gives reads that stand for some quotients.
  Sweep(Builder& builder, std::set<int> wanted, const std::set<int>& constants, ir::ExprMap<ir::Expr> stored);

  // Adds the whole of `source` to the adjoint of `tensor`.
  void seed(int tensor, int source);
  void run(const std::map<int, LoopTarget>& loop_targets);
  // Stores the finished adjoint of `tensor` in `target`.
  void store(int tensor, int target);

 private:
  struct Adjoint {
    Context element;
    Masked sum;  // At `element`; without a value for nothing yet.
    std::vector<Scatter> scatters;
  };

  // An adjoint that is complete, and so only read.
  struct Finished {
    Context element;
    Masked adjoint;

    Masked at(const std::vector<ir::Expr>& indices) const;
  };

  bool varies(const ir::Expr& expr);
  Adjoint& adjoint_of(int tensor);
  Finished finish(int tensor, bool is_read_in_range = false);
  void reverse_assignments(const ir::Statement& statement, const Finished& adjoint);
  void reverse_recurrence(const ir::Statement& statement, const LoopTarget& target);
  Masked share_of(const ir::Expr& expr, size_t operand, const Masked& adjoint, const Context& context) const;
  // The shares of the reads go to their tensors' adjoints, or else into `collected`.
  void propagate(const ir::Expr& root, const Masked& adjoint, const Context& context,
                 std::vector<Scatter>* collected = nullptr);
  void contribute(int tensor, Scatter scatter);

  Builder& builder_;
  const std::vector<ir::Statement> forward_;
  const ir::ExprMap<ir::Expr> stored_;
  std::set<int> varying_;  // The tensors that depend on a wanted input.
  std::unordered_map<ir::Expr, bool> known_to_vary_;
  std::map<int, Adjoint> adjoints_;
};

}  // namespace tilewright::gradient
