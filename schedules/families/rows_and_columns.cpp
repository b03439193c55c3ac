// Reductions along rows and sums down columns, in one pass. Each of the `parts` is a block that takes rows in turn, and
// keeps its columns' sums in shared memory. A second launch adds those up, in a fixed order.
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/column_sums.h"
#include "schedules/chain/links.h"
#include "schedules/common/machine.h"
#include "schedules/families/families.h"
#include "schedules/tiling/tiling_cost.h"
#include "schedules/tiling/tiling_rules.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A longer sum in one accumulator would lose its precision.
constexpr int64_t kMostRowsInTurn = 4096;
// Of a multiprocessor's threads, so many hide the time that a row takes to arrive.
constexpr double kThreadsToHideRows = 512;

struct TwoPasses {
  Nest walk;
  Nest totals;
};

TwoPasses in_parts(Program& program, const Nest& nest, int parts) {
  const ir::Loop& row = nest.rows[0];
  const ir::Loop part = program.add_loop(ir::integer(parts));
  const ir::Loop turn = program.add_loop(greatest(ceil_div(row.extent, parts), ir::integer(1)));
  const Expr own_row = ir::index(turn.index) * parts + ir::index(part.index);
  TwoPasses passes{{{part, turn}, nest.phases}, {{}, {{}}}};
  transform(passes.walk, [&](const Expr& root) { return ir::substitute(root, {{row.index, own_row}}); });
  for (Phase& phase : passes.walk.phases) {
    for (const Store& store : std::exchange(phase.stores, {})) {
      if (!is_column_sum(store)) {
        phase.stores.push_back(store);
        continue;
      }
      const Expr& columns = phase.spread[0].extent;
      const Expr zero = ir::number(0, store.value->type);
      const int sums = program.add_temporary("sum", zero->type, {columns}, Place::Shared);
      const int partials = program.add_temporary("partial", zero->type, {part.extent, columns});
      // A column is the same thread's in every turn, so nothing has to order these.
      const Expr before =
          choose(equals(ir::index(turn.index), ir::integer(0)), zero, program.read(sums, store.indices));
      const Expr after = before + choose(less(own_row, row.extent), store.value, zero);
      phase.stores.push_back({sums, store.indices, after});
      phase.stores.push_back(
          {partials, {ir::index(part.index), store.indices[0]}, after, equals(ir::index(turn.index), turn.extent - 1)});
      passes.totals.rows = phase.spread;
      const ir::Loop over = program.add_loop(part.extent);
      const Expr partial = program.read(partials, {ir::index(over.index), store.indices[0]});
      passes.totals.phases[0].stores.push_back({store.tensor, store.indices, combine_over(ir::Op::Add, over, partial)});
    }
  }
  return passes;
}

// Several sums, each with more loads under way, would spill.
TiledNest adding_up(Program& program, const Nest& totals) {
  constexpr int kMostDepth = 4;
  TiledNest launch = launch_of(program, totals);
  launch.tiling.depth = std::min(launch.tiling.depth, kMostDepth);
  return launch;
}

class RowsAndColumnsFamily : public FamilyOf<Tiling> {
 public:
  RowsAndColumnsFamily(const Program& program, const Nest& nest)
      : FamilyOf("rows_and_columns", program), nest_(nest), planned_(program) {
    Knob<Tiling> parts{"parts", &Tiling::parts, {}};
    const int64_t rows = Bounds(program).most(nest.rows[0].extent);
    for (int count : {32, 132, 264, 396, 528, 792, 1056, 2112}) {
      if (rows < 2 * int64_t{count} || rows > count * kMostRowsInTurn) continue;
      parts.values.push_back(count);
      passes_.emplace(count, in_parts(planned_, nest, count));
    }
    if (passes_.empty()) return;
    rules_.emplace(planned_, passes_.begin()->second.walk);
    knobs_ = joined(rules_->knobs(true), {parts});
    std::erase_if(knobs_, [](const Knob<Tiling>& knob) { return knob.name == "lanes"; });
  }

  bool has_parts() const { return !passes_.empty(); }

 private:
  static Tiling of_walk(Tiling knobs) {
    knobs.along = knobs.in_turn = knobs.parts = 1;
    knobs.lanes = knobs.threads;
    return knobs;
  }

  const char* object_to(const Tiling& tiling) const override { return rules_->objection(of_walk(tiling)); }

  Model model_at(const SizePoint& point) const override {
    std::map<int, std::pair<TilingCost, double>> costs;
    for (const auto& [parts, passes] : passes_) {
      Program scratch = planned_;
      const Launches totals = {adding_up(scratch, passes.totals)};
      costs.try_emplace(parts, TilingCost(planned_, passes.walk, point), estimate(scratch, totals, point));
    }
    const Nest& totals = passes_.begin()->second.totals;
    const auto columns = static_cast<double>(Bounds(planned_, point).most(totals.rows[0].extent));
    const double shared_bytes = 4 * columns * static_cast<double>(totals.phases[0].stores.size()) + 2048;
    return [=, machine = Machine(program_.target)](const Tiling& tiling) {
      const double registers = tiling.cache ? 40 + 4.5 * columns / tiling.threads : 48;
      const double resident = std::clamp(
          std::floor(std::min(machine.shared_bytes / shared_bytes, 65536 / (registers * tiling.threads))), 1.0, 32.0);
      const double blocks = tiling.parts / machine.processors;
      const double waves = std::ceil(blocks / resident);
      // All blocks take equally long, so a last wave that is not full idles.
      const double idling = std::sqrt(waves * std::min(resident, std::ceil(blocks)) / blocks);
      const double exposed = std::max(kThreadsToHideRows / (std::min(blocks, resident) * tiling.threads), 1.0);
      const auto& [walk, adding] = costs.at(tiling.parts);
      return walk.microseconds(of_walk(tiling)) * idling * std::sqrt(exposed) + adding;
    };
  }

  Launches launches(const Tiling& tiling, Program& program) const override {
    const TwoPasses passes = in_parts(program, nest_, tiling.parts);
    return {TiledNest{passes.walk, of_walk(tiling)}, adding_up(program, passes.totals)};
  }

  Nest nest_;
  Program planned_;  // Has the temporaries that `passes_` name.
  std::map<int, TwoPasses> passes_;
  std::optional<TilingRules> rules_;
};

}  // namespace

void add_rows_and_columns(const Program& program, const Nest& nest, Families& families) {
  auto family = std::make_unique<RowsAndColumnsFamily>(program, nest);
  if (family->has_parts()) families.push_back(std::move(family));
}

}  // namespace tilewright::schedules
