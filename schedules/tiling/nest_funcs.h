// The Halide Funcs of a nest, and their schedule for a tiling.
#pragma once

#include "compiler/lowering/kernel.h"
#include "schedules/tiling/sibling_sums.h"
#include "schedules/tiling/tiled_nest.h"
#include "schedules/tiling/vectors.h"
#include "schedules/tiling/walk.h"

namespace tilewright::schedules {

class NestFuncs {
 public:
  NestFuncs(const TiledNest& work, lowering::Symbols& symbols)
      : nest_(work.nest),
        tiling_(work.tiling),
        program_(symbols.program()),
        symbols_(symbols),
        vectors_(program_, nest_),
        cached_reads_(cached_reads(program_, nest_, tiling_.cache)),
        siblings_(sibling_sums(program_, nest_)),
        has_shared_tensors_(has_shared_tensors(program_, nest_)),
        row_values_(symbols, nest_) {}

  lowering::Kernel build();

 private:
  bool is_host() const { return program_.target.is_host(); }
  int rows_in_group() const { return tiling_.share ? 1 : tiling_.groups(); }

  // nest_funcs.cpp
  Halide::Func new_func(const std::string& name, const Halide::LoopLevel& level);
  // Every Func takes `rows_`, innermost first. A lone row index is folded in two, so that it tiles like two.
  void bind_rows();
  void schedule_rows();
  // A thread's several rows go innermost, so that they share what they read.
  void unroll_rows(Halide::Stage stage, const std::vector<Halide::VarOrRVar>& loops) const;
  Walk serial_walk(const ir::Loop& loop, lowering::Values& values, bool is_innermost) const;
  // Over `lanes` threads, or where that is 0 over all that share the row.
  Walk shared_walk(const ir::Loop& loop, lowering::Values& values, bool is_innermost, bool vectorizes,
                   int lanes = 0) const;
  // An extent that holds a reduction is not known when its loop starts, so the loop runs to its limit, masked.
  static Halide::Expr known_extent(const ir::Loop& loop, lowering::Values& values);

  // reduction_funcs.cpp
  // Reductions that `values` meets are computed at `level`, with `lanes` threads each where that is not 0.
  void compute_reductions_at(lowering::Values& values, const Halide::LoopLevel& level, int lanes = 0);
  // Two stages, as rfactor would make them: each lane of each thread accumulates, and then they combine.
  std::vector<Halide::Expr> define_reductions(const Siblings& reductions, lowering::Values& user,
                                              const Halide::LoopLevel& level, const Walk& walk);

  // staging_funcs.cpp
  // Makes the reads in `roots` that the row holds in registers come from there.
  void use_cache(const Walk& walk, const std::vector<ir::Expr>& roots, lowering::Values& values,
                 const std::vector<Halide::Expr>& at);
  // Whether no store of this launch can change the value.
  bool is_fixed(const planning::Phase& phase, const ir::Expr& expr) const;
  // The reads of a phase that are fixed.
  std::vector<ir::Expr> movable_reads(const planning::Phase& phase) const;
  // Loads a thread's whole tile before its first store. A transposed tensor is loaded in vectors of its own.
  void stage_tile(const planning::Phase& phase, lowering::Values& values);
  // Loads once what a phase reads for the whole row. A store in between would have it loaded again at each step.
  void stage_row(const planning::Phase& phase, lowering::Values& values);
  // Gives each step its share of a value that is found for all the steps of a round at once. `at` is an element, a
  // step, a lane and a part.
  Halide::Expr for_whole_round(const std::function<Halide::Expr(lowering::Values&)>& value, const Walk& walk,
                               const Halide::LoopLevel& level, const std::vector<Halide::Expr>& at,
                               bool steps_are_lanes = false);
  // Loads for all the steps of a round before the first one's store.
  void stage_round(const planning::Phase& phase, const Walk& walk, const Halide::LoopLevel& level,
                   const std::vector<Halide::Expr>& at, lowering::Values& values);
  // Loads once what several terms read, unless the row holds it.
  void stage_common_reads(const std::vector<ir::Expr>& terms, const Walk& walk, const Halide::LoopLevel& level,
                          const std::vector<Halide::Expr>& at, lowering::Values& values);

  // phase_funcs.cpp
  // How many lanes each reduction of a phase gets, in a block that has only one row; 0 for one thread each.
  int lanes_for_reductions(const planning::Phase& phase);
  void define_phase(const planning::Phase& phase);

  const planning::Nest& nest_;
  const Tiling& tiling_;
  const planning::Program& program_;
  lowering::Symbols& symbols_;
  const Vectors vectors_;
  const ir::ExprSet cached_reads_;
  const std::vector<Siblings> siblings_;
  const bool has_shared_tensors_;
  lowering::Kernel kernel_;
  lowering::Values row_values_;
  std::vector<Halide::Var> rows_;
  Halide::Var element_{"element"};
  Halide::Var lane_{lowering::kLaneArgument};
  Halide::Var part_{lowering::kClusterLoop};
  Halide::LoopLevel row_level_;
  Halide::Func body_;
  int funcs_ = 0;
  ir::ExprMap<Halide::Expr> row_results_;
  ir::ExprMap<Halide::Func> caches_;
};

inline std::vector<Halide::Expr> as_exprs(const std::vector<Halide::Var>& vars) { return {vars.begin(), vars.end()}; }

inline lowering::Kernel schedule(const TiledNest& work, lowering::Symbols& symbols) {
  return NestFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
