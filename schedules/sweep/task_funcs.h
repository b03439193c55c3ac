// The Funcs of a sweep's task, and where each part of an expression is computed.
#pragma once

#include "compiler/lowering/kernel.h"
#include "compiler/lowering/values.h"
#include "schedules/sweep/sweep.h"

namespace tilewright::schedules {

// Every Func takes a row, a column and a slice, and then the task. A tile is passed around as a call at those
// variables.
class TaskFuncs {
 public:
  enum class Level { Task, Slice };

  TaskFuncs(const TiledSweep& work, lowering::Symbols& symbols, bool reverses_tiles);

  // Undefined so far, in registers.
  Halide::Func add_func(const std::string& hint, Level level);
  Halide::Expr call(const Halide::Func& func, Level level, bool has_columns, int value = 0) const;
  // Defines a Func, and calls it.
  Halide::Expr add(const std::string& hint, Level level, bool has_columns, const Halide::Expr& value);
  // Moves a Func to a ring in shared memory.
  static void put_in_ring(Halide::Func& func, int stages);
  // A call at another row and column.
  Halide::Expr at(const Halide::Expr& call, const Halide::Expr& own_row, const Halide::Expr& own_column) const;

  // From now on `expr` has this value, which is in registers.
  void define(const ir::Expr& expr, const Halide::Expr& value) { in_registers_[expr] = value; }
  // The tile of a term, with a column for each key of a slice. What is the same along a row, along a column or for the
  // whole task is computed apart.
  Halide::Expr tile_of(const ir::Expr& term);
  Halide::Expr lower_term(const ir::Expr& term);
  // For `roots`, with the task's row and the slice's key at these places in their tiles. The loading threads may use
  // it.
  lowering::Values values_at(const std::vector<ir::Expr>& roots, const Halide::Expr& own_row,
                             const Halide::Expr& own_key);
  // For a store's value, whose column is `column_loop`.
  lowering::Values values_for_store(const ir::Expr& value, const std::vector<ir::Loop>& column_loop);
  Halide::Expr task_value(const ir::Expr& expr);

  // Completes `kernel`, whose root has called `driver`.
  void schedule(lowering::Kernel& kernel, const Halide::Func& driver, const Halide::RVar& slices);

  const lowering::Arithmetic& arithmetic() const { return values_.arithmetic(); }

  const Halide::Var row{"row"};
  const Halide::Var column{"column"};
  const Halide::Var slice{"slice"};
  std::vector<Halide::Var> task;  // The loops of the grid, innermost first.
  std::vector<Halide::Var> arguments;

 private:
  bool is_of_task(const ir::Expr& expr) const;
  bool reads_registers(const ir::Expr& expr) const;
  // The value of a part of a term that is the same along a row or a column; undefined where that is not worth a Func.
  Halide::Expr vector_of(const ir::Expr& expr);

  const TiledSweep& work_;
  planning::Nest no_stores_;
  lowering::Values values_;
  Halide::Expr first_row_;
  std::vector<Halide::Expr> extents_;
  std::vector<std::pair<Halide::Func, Level>> funcs_;
  ir::ExprMap<Halide::Expr> in_registers_;
  ir::ExprMap<Halide::Expr> vectors_;
  ir::ExprMap<Halide::Expr> of_task_;
};

}  // namespace tilewright::schedules
