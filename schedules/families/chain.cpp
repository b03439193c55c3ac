// Recurrences on the previous element, read and written once, in one launch.
#include <algorithm>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/chain/chain_model.h"
#include "schedules/families/affine_recurrence.h"
#include "schedules/families/families.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// With more rows than this, parts could gain nothing.
constexpr double kMostRowsInParts = 1 << 16;

// Threads run along the row that is the last axis of most tensors, or else along the longest.
Chain with_threads_row_last(const Program& program, Chain chain) {
  const std::vector<Expr> accesses = accesses_of(program, as_nest(chain));
  const auto merit = [&](const ir::Loop& row) {
    const auto ends_with_it = [&](const Expr& access) {
      const auto is_held = [&](const Recurrence& one) { return one.state->id == access->id; };
      const bool is_stored = std::ranges::count(chain.stores, access->id, &Store::tensor) > 0;
      return !access->operands.empty() && is_index(access->operands.back(), row.index) &&
             (is_stored || std::ranges::none_of(chain.recurrences, is_held));
    };
    return std::pair(std::ranges::count_if(accesses, ends_with_it),
                     std::min<int64_t>(Bounds(program).most(row.extent), 64));
  };
  const auto best = std::ranges::max_element(chain.rows.rbegin(), chain.rows.rend(), {}, merit);
  if (best != chain.rows.rend()) std::rotate(best.base() - 1, best.base(), chain.rows.end());
  return chain;
}

class ChainFamily : public FamilyOf<ChainTiling> {
 public:
  ChainFamily(const Program& program, const Chain& chain)
      : FamilyOf("chain", program), chain_(with_threads_row_last(program, chain)), model_(program, chain_) {
    for (const Recurrence& recurrence : chain_.recurrences)
      links_.push_back(links_of(program, recurrence, chain_.time));
    knobs_ = {{"threads", &ChainTiling::threads, {32, 64, 128, 256, 512}, {}, true},
              {"run", &ChainTiling::run, {1, 2, 4, 8, 16, 32}},
              {"vector", &ChainTiling::vector, {1, 2, 4, 8}},
              {"depth", &ChainTiling::depth, {1, 2, 4}, {}, true}};
    const std::vector<int64_t> multiples = model_.size_multiples({.run = 2, .vector = 2});
    if (std::ranges::any_of(multiples, [](int64_t multiple) { return multiple > 1; }))
      knobs_.push_back({"aligned", &ChainTiling::aligned, {1, 0}});
    if (chain_.states) knobs_.push_back({"share", &ChainTiling::share, {1, 2, 4, 8, 16, 32}});
    if (std::ranges::any_of(links_, [](const auto& links) { return !links; })) return;
    knobs_.push_back({"lanes", &ChainTiling::lanes, {1, 2, 4, 8, 16, 32}});
    knobs_.push_back({"groups", &ChainTiling::groups, {1, 2, 4, 8, 16}});
    Bounds bounds(program);
    double fewest_rows = 1;
    for (const ir::Loop& row : chain_.rows) fewest_rows *= static_cast<double>(bounds.of(row.extent).min);
    if (fewest_rows <= kMostRowsInParts) knobs_.push_back({"span", &ChainTiling::span, {0, 1, 4, 16}});
  }

 private:
  const char* object_to(const ChainTiling& tiling) const override { return model_.objection(tiling); }

  Model model_at(const SizePoint& point) const override {
    return [this, point](const ChainTiling& tiling) { return model_.microseconds(tiling, point); };
  }

  TiledChain::Stage stage_of(size_t stage, const ChainTiling& tiling, Program& program) const {
    TiledChain::Stage result{.links = *links_[stage]};
    const LinkAlgebra& algebra = result.links.algebra;
    const bool is_by_state = has_states(chain_, chain_.recurrences[stage].state);
    const Expr states = ir::integer(is_by_state ? model_.states_of_thread(tiling) : 1);
    const Expr rows = ir::integer(tiling.vector);
    const Expr threads = ir::integer(int64_t{tiling.row_threads()} * tiling.share);
    const Expr two = ir::integer(2);
    if (tiling.groups > 1)
      result.meeting.emplace(program, algebra, std::vector{two, ir::integer(tiling.groups), states, rows, threads},
                             Place::Shared);

    std::vector<Expr> blocks = extents_of(chain_.rows);
    if (!blocks.empty()) blocks.back() = ceil_div(blocks.back(), tiling.rows_in_block());
    const Expr words = ir::integer(algebra.has_scale() ? bits_of(algebra.type()) / 32 : 1);
    int64_t turns_in_node = tiling.turns_in_part();
    for (int tier = 0; tier < model_.tiers(tiling); ++tier, turns_in_node *= tiling.runs_in_round()) {
      const Expr nodes = greatest(ceil_div(chain_.time.extent, turns_in_node), ir::integer(1));
      result.records.push_back(program.add_temporary("records", ElementType::I64,
                                                     joined(blocks, {words, states, rows, nodes, threads, two})));
    }
    return result;
  }

  Launches launches(const ChainTiling& tiling, Program& program) const override {
    TiledChain work{
        .nest = as_nest(chain_), .chain = chain_, .tiling = tiling, .size_multiples = model_.size_multiples(tiling)};
    for (size_t stage = 0; tiling.composes() && stage < links_.size(); ++stage)
      work.stages.push_back(stage_of(stage, tiling, program));
    return {std::move(work)};
  }

  Chain chain_;
  ChainModel model_;
  std::vector<std::optional<Links>> links_;
};

}  // namespace

void add_chain(const Program& program, const Chain& chain, Families& families) {
  families.push_back(std::make_unique<ChainFamily>(program, chain));
}

void add_chain(const Program& program, const LoopStep& step, Families& families) {
  if (program.target.is_host()) return;
  // A chain of one recurrence adds nothing to the program.
  Program scratch = program;
  if (const auto region = ChainRegion::of(scratch, step.statement, step.starts_at_zero))
    add_chain(program, region->finish([](int) { return true; }), families);
}

}  // namespace tilewright::schedules
