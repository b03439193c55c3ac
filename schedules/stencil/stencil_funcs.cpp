#include "schedules/stencil/stencil_funcs.h"

#include <algorithm>

#include "compiler/lowering/calls.h"
#include "compiler/lowering/displaced.h"
#include "compiler/lowering/values.h"
#include "compiler/planning/algebra.h"
#include "schedules/common/register_funcs.h"
#include "schedules/stencil/footprint.h"
#include "schedules/stencil/stencil_cost.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::RDom;
using Halide::Var;
using lowering::Values;

// Halide would merge the conditions on different axes into one, which the terms of a line could no longer share.
void keep_masks_apart(const ir::Expr& term, Values& values) {
  ir::for_each_node(term, [&](const ir::Expr& expr) {
    if (!ir::is_comparison(expr->op) || expr->operands[0]->type != ElementType::I64 || has_read(expr)) return;
    values.define(expr, lowering::opaque({values(expr)}));
  });
}

// Every Func takes the number of its thread's box last, and counts its other arguments from that box's corner.
class StencilFuncs : RegisterFuncs {
 public:
  StencilFuncs(const TiledStencil& work, lowering::Symbols& symbols)
      : work_(work), rows_(work.nest.rows), program_(symbols.program()), symbols_(symbols) {}

  lowering::Kernel build() {
    kernel_.root = lowering::named_func("boxes");
    kernel_.threads = work_.threads;
    kernel_.extents = {symbols_.extent(work_.box_count())};
    kernel_.blocks_per_processor =
        resident_blocks(StencilEffort(program_, work_, program_.largest_sizes()).registers, work_.threads);
    // Unsigned, so that LLVM knows which conditions hold in every box.
    Expr rest = Halide::cast<uint32_t>(box_);
    for (auto row = rows_.rbegin(); row != rows_.rend(); ++row) {
      const Expr count = Halide::cast<uint32_t>(Halide::max(symbols_.extent(work_.count(*row)), 1));
      corners_[row->index] = Halide::cast<int32_t>(rest % count) * work_.span(row->index);
      rest /= count;
    }
    kernel_.root(box_) = define_stores()(box_);
    kernel_.root.split(box_, box_, lane_, work_.threads, Halide::TailStrategy::RoundUp);
    kernel_.root.gpu_lanes(lane_).gpu_blocks(box_);
    return kernel_;
  }

 private:
  using ByIndex = std::map<int, Expr>;

  // Where one definition stands.
  struct Site {
    std::vector<ir::Loop> loops;  // The rows, then those of a reduction.
    ByIndex rounds;               // Of the reduction's loops that have several.
    ByIndex steps;                // Within each span of more than 1.
    LoopLevel round;              // Its reads are loaded here.
  };

  LoopLevel thread_level() const { return {kernel_.root, lane_}; }

  Values values_at(const std::vector<ir::Loop>& loops, const ByIndex& rounds, const ByIndex& steps) const {
    Values values(symbols_, work_.nest);
    for (const auto& loop : loops) {
      const int span = work_.span(loop.index);
      Expr value = corners_.contains(loop.index) ? corners_.at(loop.index) : 0;
      if (rounds.contains(loop.index)) value += rounds.at(loop.index) * span;
      values.bind(loop, steps.contains(loop.index) ? value + steps.at(loop.index) : value, span - 1);
    }
    return values;
  }

  // Loads a read's footprint into registers, and gives the unit that the site wants of it.
  Expr staged(const Site& site, const ir::Expr& read, const Footprint& footprint, Halide::Type unit) {
    Values offsets(symbols_, work_.nest);
    for (const auto& [index, step] : site.steps) offsets.bind({index, ir::integer(work_.span(index))}, step);
    std::vector<Var> arguments;
    std::vector<Expr> wanted;
    for (auto axis = footprint.axes.rbegin(); axis != footprint.axes.rend(); ++axis) {
      arguments.emplace_back("offset" + std::to_string(arguments.size()));
      wanted.push_back(offsets.position(axis->offset));
    }
    ByIndex rounds;
    for (const auto& [index, round] : site.rounds) {
      rounds[index] = arguments.emplace_back("round" + std::to_string(index));
      wanted.push_back(round);
    }
    arguments.push_back(box_);
    wanted.push_back(box_);

    const size_t rank = footprint.axes.size();
    Values corner = values_at(site.loops, rounds, {});
    const auto load = [&](const std::vector<Expr>& at) {
      std::vector<Expr> coordinates;
      for (size_t axis = 0; axis < rank; ++axis) {
        const Expr first = corner.position(footprint.axes[axis].corner);
        const Expr& steps = at[rank - 1 - axis];
        const bool is_between_lines = axis + 1 < rank && footprint.axes[axis].length() > 1;
        coordinates.push_back(is_between_lines ? lowering::displaced(first, steps) : first + steps);
      }
      return lowering::read_call(symbols_.name(read->id), unit, coordinates, writes(program_, work_.nest, read->id));
    };
    // Each element is loaded by itself, unless a vector then takes its place.
    Func func = new_func("staged", site.round);
    std::vector<Expr> at(arguments.begin(), arguments.end());
    const std::vector<Footprint::Run> runs = footprint.runs();
    const bool has_singles = std::ranges::count(runs, 1, &Footprint::Run::width) > 0;
    func(arguments) = has_singles ? lowering::shared_once(load(at)) : Halide::Internal::make_zero(unit);
    for (size_t axis = 0; axis < rank; ++axis) func.unroll(arguments[axis]);
    for (const Footprint::Run& run : runs) {
      if (run.width == 1) continue;
      const RDom line = lowering::named_domain({{"element", run.width}, {"vector", run.count}});
      at[0] = run.first + line[1] * run.width + line[0];
      func(at) = lowering::shared_once(load(at));
      Halide::Stage stage = func.update(func.num_update_definitions() - 1).allow_race_conditions();
      stage.vectorize(line[0]).unroll(line[1]);
      for (size_t axis = 1; axis < rank; ++axis) stage.unroll(arguments[axis]);
    }
    return func(wanted);
  }

  Values values_with_reads(const Site& site, const std::vector<ir::Expr>& roots) {
    Values values = values_at(site.loops, site.rounds, site.steps);
    for (const ir::Expr& read : direct_reads(roots)) {
      const auto footprint = footprint_of(program_, work_, site.loops, read);
      if (!footprint) continue;
      // As bits, either half of a word becomes an `f32` in one instruction.
      if (program_.tensor(read->id).type == ElementType::BF16 && site.loops.size() > rows_.size()) {
        const Expr bits = staged(site, read, *footprint, Halide::UInt(16));
        values.define(read, Halide::reinterpret<float>(Halide::cast<uint32_t>(bits) << 16));
      } else {
        values.define_unit(read, staged(site, read, *footprint, symbols_.unit_type(read->id)));
      }
    }
    return values;
  }

  Expr define_reduction(const ir::Expr& reduction, const ByIndex& wanted_steps) {
    const NestedReduction window(reduction);
    std::vector<std::pair<std::string, Expr>> extents;
    const auto has_rounds = [&](const ir::Loop& loop) { return !is_number(work_.count(loop), 1); };
    for (auto loop = window.loops.rbegin(); loop != window.loops.rend(); ++loop)
      extents.emplace_back("step" + std::to_string(loop->index), work_.span(loop->index));
    for (auto loop = window.loops.rbegin(); loop != window.loops.rend(); ++loop)
      extents.emplace_back("turn" + std::to_string(loop->index), has_rounds(*loop) ? 2 : 1);
    const RDom domain = lowering::named_domain(extents);
    const int depth = static_cast<int>(window.loops.size());

    Func total = new_func("total", thread_level());
    Site site{joined(rows_, window.loops), {}, {}, LoopLevel(total, domain[depth])};
    std::vector<Var> results;
    std::vector<Expr> wanted;
    for (auto row = rows_.rbegin(); row != rows_.rend(); ++row) {
      if (work_.span(row->index) == 1) continue;
      site.steps[row->index] = results.emplace_back("result" + std::to_string(results.size()));
      wanted.push_back(wanted_steps.at(row->index));
    }
    for (int i = 0; i < depth; ++i) {
      const ir::Loop& loop = window.loops[depth - 1 - i];
      if (work_.span(loop.index) > 1) site.steps[loop.index] = domain[i];
      if (has_rounds(loop)) site.rounds[loop.index] = domain[depth + i];
    }

    Values values = values_with_reads(site, {window.term});
    keep_masks_apart(window.term, values);
    ir::Node innermost = *reduction;
    innermost.operands[1] = window.term;
    const lowering::Accumulator accumulator(ir::make(innermost), values.arithmetic());
    std::vector<Expr> term = accumulator.of_term(values(window.term), values.index(reduction->id));
    for (const ir::Loop& loop : window.loops) {
      if (same_value(work_.count(loop) * work_.span(loop.index), loop.extent) || work_.span(loop.index) == 1) continue;
      const Expr is_inside = values.index(loop.index) < values.extent(loop.extent);
      for (size_t i = 0; i < term.size(); ++i) term[i] = Halide::select(is_inside, term[i], accumulator.identity()[i]);
    }
    const std::vector<Var> arguments = joined(results, {box_});
    total(arguments) = Halide::Tuple(accumulator.identity());
    std::vector<Expr> state = accumulator.extend(state_of(total(arguments)), term);
    for (Expr& part : state) part = lowering::over_domain(domain, part);
    total(arguments) = Halide::Tuple(state);

    std::vector<Halide::VarOrRVar> order(results.begin(), results.end());
    for (int i = 0; i < 2 * depth; ++i) order.emplace_back(domain[i]);
    total.update().reorder(order);
    for (const Var& result : results) total.unroll(result).update().unroll(result);
    for (int i = 0; i < depth; ++i) {
      total.update().unroll(domain[i]);
      const Expr rounds = symbols_.extent(work_.count(window.loops[depth - 1 - i]));
      lowering::set_loop_extent(kernel_, total, 0, domain[depth + i], rounds);
    }
    return accumulator.result(state_of(total(joined<Expr>(wanted, {box_}))));
  }

  Func define_stores() {
    const int width = store_width(program_, work_);
    std::vector<std::pair<std::string, Expr>> extents = {{"element", width}};
    for (auto row = rows_.rbegin(); row != rows_.rend(); ++row) {
      extents.emplace_back("row" + std::to_string(row->index),
                           work_.span(row->index) / (row == rows_.rbegin() ? width : 1));
    }
    const RDom domain = lowering::named_domain(extents);
    Site site{rows_, {}, {}, thread_level()};
    for (int i = 1; i < domain.dimensions(); ++i) {
      const int row = rows_[rows_.size() - i].index;
      if (work_.span(row) > 1) site.steps[row] = i == 1 ? domain[i] * width + domain[0] : Expr(domain[i]);
    }
    Values values = values_with_reads(site, expressions_of(work_.nest));
    for (const ir::Expr& reduction : outer_reductions(work_.nest))
      values.define(reduction, define_reduction(reduction, site.steps));

    const ir::Loop boxes{program_.index_count(), work_.box_count()};
    values.bind(boxes, box_, work_.threads);
    for (const auto& [row, step] : site.steps) {
      if (row != rows_.back().index) values.rebind(row, lowering::displaced(corners_.at(row), step));
    }
    std::vector<Expr> stores;
    for (const Store& store : work_.nest.phases[0].stores)
      stores.push_back(values.write(store, joined(rows_, {boxes})));
    Func body = new_func("stores", thread_level());
    body(box_) = 0;
    body(box_) = lowering::over_domain(domain, lowering::stores_call(body(box_), stores));
    Halide::Stage stage = body.update().allow_race_conditions();
    for (int i = 1; i < domain.dimensions(); ++i) stage.unroll(domain[i]);
    if (width > 1) stage.vectorize(domain[0]);
    return body;
  }

  const TiledStencil& work_;
  const std::vector<ir::Loop>& rows_;
  const Program& program_;
  lowering::Symbols& symbols_;
  lowering::Kernel kernel_;
  Var box_{"box"};
  Var lane_{lowering::kLaneArgument};
  ByIndex corners_;
};

}  // namespace

lowering::Kernel schedule(const TiledStencil& work, lowering::Symbols& symbols) {
  return StencilFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
