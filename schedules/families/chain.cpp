// Recurrences on the previous element, read and written once. With `parts`, each part's link is found first, and a scan
// of those gives the state that each part starts from.
#include <algorithm>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/chain/chain_model.h"
#include "schedules/common/machine.h"
#include "schedules/families/affine_recurrence.h"
#include "schedules/families/families.h"
#include "schedules/families/scan.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// With more rows than this, parts could gain nothing.
constexpr double kMostRowsInParts = 1 << 16;
constexpr int kRunOfParts = 5;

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
    if (fewest_rows <= kMostRowsInParts) knobs_.push_back({"parts", &ChainTiling::parts, {1, 4, 16, 64, 256, 1024}});
  }

 private:
  const char* object_to(const ChainTiling& tiling) const override { return model_.objection(tiling); }

  // The chain that finds the parts' links of one recurrence.
  Chain up_to(size_t stage) const {
    Chain chain = chain_;
    chain.recurrences.resize(stage + 1);
    chain.stores.clear();
    return chain;
  }

  Model model_at(const SizePoint& point) const override {
    std::vector<ChainModel> summaries;
    summaries.reserve(links_.size());
    for (size_t stage = 0; stage < links_.size(); ++stage) summaries.emplace_back(program_, up_to(stage));
    const Machine machine(program_.target);
    // The scan of the parts' links has a block for each row and state.
    Bounds bounds(program_, point);
    const double links =
        bounds.most(extents_of(chain_.rows)) * (chain_.states ? bounds.most(chain_.states->extent) : 1);
    const double scan = 2.5 * machine.launch + links / machine.blocks_per_microsecond;
    return [this, summaries, point, scan](const ChainTiling& tiling) {
      double total = model_.microseconds(tiling, point);
      for (size_t stage = 0; tiling.parts > 1 && stage < summaries.size(); ++stage)
        total += summaries[stage].microseconds(tiling, point) + scan;
      return total;
    };
  }

  bool has_states(size_t stage) const {
    return chain_.states && ir::uses_index(chain_.recurrences[stage].state, chain_.states->index);
  }

  TiledChain::Stage stage_of(size_t stage, const ChainTiling& tiling, Program& program) const {
    if (!tiling.composes()) return {.start = ir::number(0, chain_.recurrences[stage].state->type)};
    const LinkAlgebra& algebra = links_[stage]->algebra;
    TiledChain::Stage result{.links = links_[stage], .start = algebra.neutral()};
    if (tiling.groups == 1) return result;
    std::vector<Expr> shape;
    for (int extent : {2, tiling.groups, has_states(stage) ? model_.states_of_thread(tiling) : 1, tiling.vector,
                       tiling.row_threads() * tiling.share}) {
      shape.push_back(ir::integer(extent));
    }
    result.meeting.emplace(program, algebra, shape, Place::Shared);
    return result;
  }

  // Adds the launches that find the state before each part, for the last of `work`'s stages so far, and gives that.
  Expr start_of_part(TiledChain work, Program& program, Launches& all) const {
    const size_t stage = work.stages.size() - 1;
    const LinkAlgebra& algebra = links_[stage]->algebra;
    const std::vector<ir::Loop> rows = has_states(stage) ? joined(chain_.rows, {*chain_.states}) : chain_.rows;
    const auto at = [&](const Expr& part) { return joined(indices_of(rows), {part}); };
    const Expr part = ir::index(work.part.index);
    const LinkTensors links(program, algebra, joined(extents_of(rows), {work.part.extent}), Place::Workspace);
    work.chain = up_to(stage);
    work.summary = links;
    work.nest = as_nest(work.chain);
    work.nest.phases[0].stores = links.write(at(part), links_[stage]->link);
    all.emplace_back(work);

    const Scan scan{rows, work.part.extent, algebra, [&](const Expr& i) { return links.read(program, at(i)); },
                    [&](const Expr& i, const Expr& value) { return Store{links.offset, at(i), value}; }};
    all = joined(std::move(all), scan_launches(program, scan, std::max(work.tiling.parts / 4, 32), kRunOfParts));
    return choose(equals(part, ir::integer(0)), algebra.neutral(), links.read(program, at(part - 1)).offset);
  }

  Launches launches(const ChainTiling& tiling, Program& program) const override {
    TiledChain work{.nest = as_nest(chain_),
                    .chain = chain_,
                    .tiling = tiling,
                    .part = program.add_loop(ir::integer(tiling.parts)),
                    .size_multiples = model_.size_multiples(tiling)};
    Launches all;
    for (size_t stage = 0; stage < links_.size(); ++stage) {
      work.stages.push_back(stage_of(stage, tiling, program));
      if (tiling.parts > 1) work.stages.back().start = start_of_part(work, program, all);
    }
    all.emplace_back(std::move(work));
    return all;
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
