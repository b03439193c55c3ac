// The threads of a chain's launch: which turns, rows and states each takes, and the form of the Funcs that it holds.
#pragma once

#include "compiler/lowering/kernel.h"
#include "compiler/lowering/values.h"
#include "schedules/chain/chain.h"
#include "schedules/common/register_funcs.h"

namespace tilewright::schedules {

class ChainThreads : public RegisterFuncs {
 public:
  using Expr = Halide::Expr;
  using Exprs = std::vector<Expr>;
  using Func = Halide::Func;

  // An element of a thread's round.
  struct Spot {
    Expr turn;
    Expr row;
    Expr state;
    Expr round;
  };

  // A Func that exists for what it does, and its last element.
  struct Effect {
    Func func;
    Spot last;
  };

  // Sets the grid of `kernel`. A thread has so many `states`.
  ChainThreads(const TiledChain& work, int states, lowering::Symbols& symbols, lowering::Kernel& kernel);

  // All Funcs have the same arguments, and are read at 0 along those that they do not vary with.
  Func define(const std::string& name, const Halide::LoopLevel& level, Exprs values, const Exprs& earlier = {});
  Func unrolled(Func func) const { return func.unroll(turn).unroll(row).unroll(state).unroll(round); }
  Func hold(const std::string& name, const Halide::LoopLevel& level, const Exprs& values, const Exprs& earlier = {}) {
    return unrolled(define(name, level, values, earlier));
  }

  Spot own() const { return {turn, row, state, round}; }
  Exprs place(const Spot& spot) const;
  Exprs at(const Func& func, const Spot& spot) const;
  Exprs of_round(const Func& func, const Expr& which_turn = 0) const {
    return at(func, {which_turn, row, state, round});
  }
  Exprs of_thread(const Func& func) const { return at(func, {0, row, state, 0}); }
  Exprs extremes(const Effect& effect, const Expr& which_round) const;
  Spot last_spot(const ir::Expr& expr, int turns) const;

  // Of the thread's run.
  Expr first_turn(const Expr& which_round) const;
  lowering::Values indices_at(const Spot& spot) const;
  // Gives a value of Halide's a name in the IR, in which links compose.
  ir::Expr name(lowering::Values& values, const Expr& value, ElementType type);

  const TiledChain& work;
  lowering::Symbols& symbols;
  const int states;
  lowering::Values base;

  const Halide::Var turn{"turn"};
  const Halide::Var row{"own_row"};
  const Halide::Var state{"state"};
  const Halide::Var round{"round"};
  const Halide::Var thread{lowering::kLaneArgument};
  const Halide::Var part{"stretch"};
  std::vector<Halide::Var> outer;  // The thread, the part, and the rows from the last to the first.
  Halide::LoopLevel thread_level;

  Expr lane;
  Expr sharer;
  Expr row_thread;
  Expr group;
  Expr length;
  Expr parts;
  Expr batches;  // Of a part.

 private:
  int placeholders_ = -1;
};

}  // namespace tilewright::schedules
