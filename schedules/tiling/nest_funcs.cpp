// The rows of a nest, and how its loops are dealt to threads.
#include <algorithm>
#include <bit>

#include "compiler/lowering/calls.h"
#include "compiler/planning/algebra.h"
#include "schedules/tiling/nest_funcs.h"

namespace tilewright::schedules {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::Var;
using lowering::Values;

lowering::Kernel NestFuncs::build() {
  kernel_.root = lowering::named_func("rows");
  kernel_.threads = is_host() ? 1 : tiling_.threads;
  kernel_.cluster = tiling_.parts;
  // Left to itself the assembler saves registers, by starting each load just before its use.
  if (tiling_.depth >= 8) kernel_.blocks_per_processor = std::max(512 / tiling_.threads, 1);
  kernel_.warms_cache = tiling_.warm != 0;
  bind_rows();
  row_level_ = LoopLevel(kernel_.root, element_);

  Halide::Type carried = Halide::Int(32);
  for (const Phase& phase : nest_.phases) carried = phase.carried ? lowering::value_type(phase.carried->type) : carried;
  body_ = new_func("phases", row_level_);
  body_(rows_) = Halide::cast(carried, 0);
  unroll_rows(body_, {});
  for (const Phase& phase : nest_.phases) {
    if (&phase != &nest_.phases[0] && has_shared_tensors_) {
      body_(rows_) = lowering::stores_call(body_(rows_), {lowering::barrier_call()});
      body_.update(body_.num_update_definitions() - 1).unscheduled();
    }
    define_phase(phase);
  }
  kernel_.root(rows_) = body_(rows_);
  schedule_rows();
  return kernel_;
}

Func NestFuncs::new_func(const std::string& name, const LoopLevel& level) {
  return lowering::named_func(name + std::to_string(funcs_++))
      .compute_at(level)
      .store_in(is_host() ? Halide::MemoryType::Stack : Halide::MemoryType::Register);
}

void NestFuncs::bind_rows() {
  for (auto row = nest_.rows.rbegin(); row != nest_.rows.rend(); ++row)
    kernel_.extents.push_back(symbols_.extent(row->extent));
  kernel_.extents.resize(std::max<size_t>(kernel_.extents.size(), 2), 1);
  for (size_t i = 0; i < kernel_.extents.size(); ++i) rows_.emplace_back("row" + std::to_string(i));
  const int width = tiling_.lanes * tiling_.vector;
  const int64_t overhang = int64_t{tiling_.threads} * tiling_.vector * tiling_.unroll;
  for (size_t i = 0; i < nest_.rows.size(); ++i)
    row_values_.bind(nest_.rows[nest_.rows.size() - 1 - i], rows_[i], overhang);
  if (!tiling_.along && nest_.rows.size() == 1) {
    row_values_.rebind(nest_.rows[0].index, rows_[1] * width + rows_[0]);
    kernel_.extents = {width, (kernel_.extents[0] + (width - 1)) / width};
  }
}

void NestFuncs::schedule_rows() {
  constexpr auto kOverhang = Halide::TailStrategy::RoundUp;
  // A GPU's threads must all reach its barriers; a CPU can skip the rows that overhang.
  const auto tail = is_host() ? Halide::TailStrategy::GuardWithIf : kOverhang;
  const Var group("group");
  const Var own("own");
  Func& root = kernel_.root;
  if (tiling_.along) {
    root.split(rows_[0], rows_[0], element_, 1, kOverhang).split(rows_[0], rows_[0], group, tiling_.groups(), tail);
  } else {
    root.split(rows_[0], rows_[0], element_, tiling_.vector, kOverhang)
        .split(rows_[0], rows_[0], lane_, tiling_.lanes, tail)
        .split(rows_[1], rows_[1], own, tiling_.unroll, kOverhang)
        .split(rows_[1], rows_[1], group, rows_in_group(), tail)
        .reorder(own, element_, lane_, group, rows_[0], rows_[1]);
    if (tiling_.vector > 1) root.vectorize(element_);
    if (!is_host()) root.gpu_lanes(lane_);
  }
  if (!is_host() && !tiling_.share) root.gpu_threads(group);
  for (size_t i = tiling_.in_turn; i < rows_.size(); ++i)
    is_host() ? root.parallel(rows_[i]) : root.gpu_blocks(rows_[i]);
}

void NestFuncs::unroll_rows(Halide::Stage stage, const std::vector<Halide::VarOrRVar>& loops) const {
  std::vector<Halide::VarOrRVar> order = loops;
  if (tiling_.unroll > 1) stage.unroll(*order.emplace(order.begin(), rows_[1]));
  const size_t inner = order.size();
  for (const auto& dimension : stage.get_schedule().dims()) {
    const auto is_same = [&](const Halide::VarOrRVar& loop) { return loop.name() == dimension.var; };
    if (std::none_of(order.begin(), order.begin() + inner, is_same))
      order.emplace_back(dimension.var, dimension.is_rvar());
  }
  stage.reorder(order);
}

Walk NestFuncs::serial_walk(const ir::Loop& loop, Values& values, bool is_innermost) const {
  Walk walk{loop};
  const int64_t most = values.bounds().most(loop.extent);
  const bool is_short = constant_of(loop.extent) && most <= (has_shared_tensors_ ? 32 : 4);
  walk.unroll(most, !is_innermost ? 1 : is_short ? 32 : tiling_.depth);
  return walk;
}

Walk NestFuncs::shared_walk(const ir::Loop& loop, Values& values, bool is_innermost, bool vectorizes, int lanes) const {
  if (!tiling_.along && !tiling_.share) return serial_walk(loop, values, is_innermost);
  Walk walk{.loop = loop,
            .width = lanes > 0       ? lanes
                     : tiling_.along ? tiling_.lanes
                                     : tiling_.groups(),
            .on_lanes = tiling_.along != 0,
            .parts = tiling_.parts,
            .cached = tiling_.cache > 0 && lanes == 0};
  const int64_t most = values.bounds().most(loop.extent);
  if (tiling_.along && vectorizes) {
    const int fills = std::bit_ceil<uint64_t>(std::clamp<int64_t>(ceil_div(most, walk.tile()), 1, tiling_.vector));
    walk.vector = std::min(fills, vectors_.widest(loop.index));
  }
  walk.unroll(most, walk.cached ? INT32_MAX : is_innermost ? tiling_.depth : 1);
  return walk;
}

Expr NestFuncs::known_extent(const ir::Loop& loop, Values& values) {
  return has_reduction(loop.extent) ? static_cast<int>(values.bounds().most(loop.extent)) : values.extent(loop.extent);
}

}  // namespace tilewright::schedules
