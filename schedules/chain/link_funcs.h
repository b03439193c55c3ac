// How the links of one recurrence pass between the lanes, the groups and the blocks that share a row.
#pragma once

#include "schedules/chain/thread_funcs.h"

namespace tilewright::schedules {

// A link is held as its offset, and then its scale if it has one.
class LinkFuncs {
 public:
  using Expr = Halide::Expr;
  using Exprs = std::vector<Expr>;
  using Func = Halide::Func;
  using Level = Halide::LoopLevel;

  LinkFuncs(ChainThreads& threads, size_t stage);

  Exprs held(lowering::Values& values, const Link& link) const;
  Exprs identity() const;
  Exprs composed(const std::vector<Exprs>& links) const;
  Expr applied(const Exprs& link, const Expr& state) const;

  // For each lane, the link from the start of its group's stretch to the end of its own run.
  Func scan_lanes(Func of_run, const Level& level) const;
  // The link of each group's whole stretch, by turn, known to all of the row's threads. A thread does this so many
  // `times` before it gathers anything else.
  Func gather_groups(const Func& prefix, const Level& level, int times);
  // The links of all of a row's threads in the block, in order.
  Func of_block(const Func& of_run, const Level& level, int times);
  // The state that the block's part starts from, given the part's own link.
  Expr look_back(Func of_part);

 private:
  Link named(lowering::Values& values, const Exprs& link) const;
  // Posts the link of the parts that end with this one, and takes that of the thread's earlier sibling.
  Func exchange(size_t tier, int parts_in_sibling, const Func& link);

  ChainThreads& threads_;
  const ChainTiling& tiling_;
  const TiledChain::Stage& stage_;
  const LinkAlgebra& algebra_;
  const ChainThreads::Spot last_;
  int meetings_ = 0;
};

}  // namespace tilewright::schedules
