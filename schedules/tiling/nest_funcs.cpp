#include "schedules/tiling/nest_funcs.h"

#include <bit>

#include "compiler/lowering/calls.h"
#include "compiler/planning/algebra.h"
#include "schedules/tiling/walk.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::RDom;
using Halide::Var;
using lowering::Values;

// A thread sums at most this many rounds into one accumulator, so that a long sum keeps its precision.
constexpr int kRoundsInChunk = 512;
// A reduction within a phase of a whole block gets lanes of its own from this length on.
constexpr int64_t kLongReduction = 64;

std::vector<Expr> as_exprs(const std::vector<Var>& vars) { return {vars.begin(), vars.end()}; }

class NestFuncs {
 public:
  NestFuncs(const TiledNest& work, lowering::Symbols& symbols)
      : nest_(work.nest),
        tiling_(work.tiling),
        program_(symbols.program()),
        symbols_(symbols),
        row_values_(symbols, nest_) {}

  lowering::Kernel build() {
    kernel_.root = lowering::named_func("rows");
    kernel_.threads = is_host() ? 1 : tiling_.threads;
    kernel_.cluster = tiling_.parts;
    // Left to itself the assembler saves registers, by starting each load just before its use.
    if (tiling_.depth >= 8) kernel_.blocks_per_processor = std::max(512 / tiling_.threads, 1);
    kernel_.warms_cache = tiling_.warm != 0;
    bind_rows();
    row_level_ = LoopLevel(kernel_.root, element_);

    Halide::Type carried = Halide::Int(32);
    for (const Phase& phase : nest_.phases)
      carried = phase.carried ? lowering::value_type(phase.carried->type) : carried;
    body_ = new_func("phases", row_level_);
    body_(rows_) = Halide::cast(carried, 0);
    unroll_rows(body_, {});
    for (const Phase& phase : nest_.phases) {
      if (&phase != &nest_.phases[0] && has_shared_tensors(program_, nest_)) {
        body_(rows_) = lowering::stores_call(body_(rows_), {lowering::barrier_call()});
        body_.update(body_.num_update_definitions() - 1).unscheduled();
      }
      define_phase(phase);
    }
    kernel_.root(rows_) = body_(rows_);
    schedule_rows();
    return kernel_;
  }

 private:
  bool is_host() const { return program_.target.is_host(); }
  int rows_in_group() const { return tiling_.share ? 1 : tiling_.groups(); }

  Func new_func(const std::string& name, const LoopLevel& level) {
    return lowering::named_func(name + std::to_string(funcs_++))
        .compute_at(level)
        .store_in(is_host() ? Halide::MemoryType::Stack : Halide::MemoryType::Register);
  }

  // Every Func takes `rows_`, innermost first. A lone row index is folded in two, so that it tiles like two.
  void bind_rows() {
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

  void schedule_rows() {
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
    for (const Var& row : rows_) is_host() ? root.parallel(row) : root.gpu_blocks(row);
  }

  // A thread's several rows go innermost, so that they share what they read.
  void unroll_rows(Halide::Stage stage, const std::vector<Halide::VarOrRVar>& loops) const {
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

  Walk serial_walk(const ir::Loop& loop, Values& values, bool is_innermost) const {
    Walk walk{loop};
    const int64_t most = values.bounds().most(loop.extent);
    const bool is_short = constant_of(loop.extent) && most <= (has_shared_tensors(program_, nest_) ? 32 : 4);
    walk.unroll(most, !is_innermost ? 1 : is_short ? 32 : tiling_.depth);
    return walk;
  }

  // Over `lanes` threads, or where that is 0 over all that share the row.
  Walk shared_walk(const ir::Loop& loop, Values& values, bool is_innermost, bool vectorizes, int lanes = 0) const {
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
      walk.vector = std::min(fills, widest_vector(program_, nest_, loop));
    }
    walk.unroll(most, walk.cached ? INT32_MAX : is_innermost ? tiling_.depth : 1);
    return walk;
  }

  // Reductions that `values` meets are computed at `level`, with `lanes` threads each where that is not 0.
  void compute_reductions_at(Values& values, const LoopLevel& level, int lanes = 0) {
    values.on_reduction = [this, level, lanes](Values& user, const ir::Expr& reduction) {
      const bool is_innermost = !has_reduction(reduction->term());
      const ir::Loop loop{reduction->id, reduction->extent()};
      if (!is_row_reduction(program_, nest_, reduction)) {
        return define_reduction(
            reduction, user, level,
            lanes > 0 ? shared_walk(loop, user, is_innermost, true, lanes) : serial_walk(loop, user, is_innermost));
      }
      if (!row_results_.contains(reduction)) {
        const auto inner = outermost(reduction->term(), [&](const ir::Expr& e) { return ir::is_reduction(e->op); });
        const bool is_leaf =
            std::ranges::all_of(inner, [&](const ir::Expr& e) { return is_row_reduction(program_, nest_, e); });
        const Expr result =
            define_reduction(reduction, row_values_, row_level_, shared_walk(loop, row_values_, is_leaf, true));
        row_results_[reduction] = result;
      }
      return row_results_.at(reduction);
    };
  }

  // An extent that holds a reduction is not known when its loop starts, so the loop runs to its limit, masked.
  static Expr known_extent(const ir::Loop& loop, Values& values) {
    return has_reduction(loop.extent) ? static_cast<int>(values.bounds().most(loop.extent))
                                      : values.extent(loop.extent);
  }

  // Two stages, as rfactor would make them: each lane of each thread accumulates, and then they combine.
  Expr define_reduction(const ir::Expr& reduction, Values& user, const LoopLevel& level, const Walk& walk) {
    Values values = user.fresh();
    std::vector<Var> outer = rows_;
    std::vector<Expr> at = as_exprs(rows_);
    for (int index : reduction->free_indices) {
      if (is_loop_of(nest_.rows, index)) continue;
      at.push_back(user.index(index));
      values.rebind(index, outer.emplace_back("index" + std::to_string(index)));
    }
    const lowering::Accumulator accumulator(reduction, values.arithmetic());
    const auto state_of = [](const Halide::FuncRef& ref) {
      return Halide::Tuple(ref.size() == 1 ? Halide::Tuple(Expr(ref)) : ref).as_vector();
    };
    const auto accumulate = [&](Func& func, const std::vector<Var>& vars, const RDom& domain, const auto& term,
                                auto join) {
      func(vars) = Halide::Tuple(accumulator.identity());
      std::vector<Expr> state = (accumulator.*join)(state_of(func(vars)), term);
      for (Expr& part : state) part = lowering::over_domain(domain, part);
      func(vars) = Halide::Tuple(state);
    };

    const Var chunk("chunk");
    const Expr rounds = walk.rounds_for(known_extent(walk.loop, values));
    const bool is_chunked = walk.rounds > kRoundsInChunk && reduction->op == ir::Op::Sum && is_float(reduction->type);
    const bool combines = is_chunked || walk.tile() > 1;
    const RDom across = lowering::named_domain({{"element", walk.vector},
                                                {"chunk", is_chunked ? 2 : 1},
                                                {"thread", walk.width},
                                                {lowering::kClusterLoop, walk.parts}});
    Func total = new_func("total", level);
    Func partial = new_func("partial", combines ? LoopLevel(total, across[1]) : level);

    const RDom steps = lowering::named_domain({{"step", walk.depth}, {"round", walk.placeholder_rounds()}});
    const Expr step = (chunk * kRoundsInChunk + steps[1]) * walk.depth + steps[0];
    const Expr index = walk.position(element_, lane_, part_, step);
    compute_reductions_at(values, LoopLevel(partial, element_));
    const Expr inside = index < values.extent(walk.loop.extent);
    values.bind(walk.loop, index, walk.tile() * walk.depth);
    if (walk.cached) use_cache(walk, {reduction->term()}, values, {element_, step, lane_, part_});
    std::vector<Expr> term = accumulator.of_term(values(reduction->term()), index);
    for (size_t i = 0; i < term.size(); ++i) term[i] = Halide::select(inside, term[i], accumulator.identity()[i]);
    accumulate(partial, joined<Var>({element_, chunk, lane_, part_}, outer), steps, term,
               &lowering::Accumulator::extend);
    lowering::set_loop_extent(kernel_, partial, 0, steps[1],
                              is_chunked ? Halide::min(rounds - chunk * kRoundsInChunk, kRoundsInChunk) : rounds);
    unroll_rows(partial, {element_});
    unroll_rows(partial.update(), {element_, steps[0], steps[1]});
    partial.update().unroll(steps[0]);
    if (walk.vector > 1) partial.vectorize(element_).update().vectorize(element_);
    if (!combines) return accumulator.result(state_of(partial(joined<Expr>({0, 0, 0, 0}, at))));

    accumulate(total, outer, across,
               state_of(partial(joined<Expr>({across[0], across[1], across[2], across[3]}, as_exprs(outer)))),
               &lowering::Accumulator::combine);
    if (is_chunked)
      lowering::set_loop_extent(kernel_, total, 0, across[1], (rounds + (kRoundsInChunk - 1)) / kRoundsInChunk);
    unroll_rows(total, {});
    unroll_rows(total.update(), {across[0], across[1], across[2], across[3]});
    walk.spread(total.update().unroll(across[0]), across[2], across[3]);
    kernel_.collectives.emplace(total.name(), accumulator);
    return accumulator.result(state_of(total(at)));
  }

  // Makes the reads in `roots` that the row holds in registers come from there.
  void use_cache(const Walk& walk, const std::vector<ir::Expr>& roots, Values& values, const std::vector<Expr>& at) {
    const std::vector<ir::Expr> cached = cached_reads(program_, nest_, tiling_.cache);
    const auto is_cached = [&](const ir::Expr& expr) {
      return expr->op == ir::Op::Read && std::ranges::any_of(cached, [&](const ir::Expr& key) {
               return ir::equal(key, without_index(expr, walk.loop.index));
             });
    };
    for (const ir::Expr& root : roots) {
      for (const ir::Expr& read : outermost(root, is_cached)) {
        const ir::Expr key = ir::binary(ir::Op::Add, ir::cast(ElementType::F64, without_index(read, walk.loop.index)),
                                        ir::real(walk.vector, ElementType::F64));
        if (!caches_.contains(key)) {
          const Var step("step");
          Values loader = row_values_.fresh();
          loader.bind(walk.loop, walk.position(element_, lane_, part_, step), INT32_MAX);
          Func cache = caches_[key] = new_func("cached", row_level_);
          cache(joined<Var>({element_, step, lane_, part_}, rows_)) = lowering::shared_once(loader.unit(read));
          walk.spread(cache.unroll(step), lane_, part_);
          if (walk.vector > 1) cache.vectorize(element_);
        }
        values.define_unit(read, caches_.at(key)(joined(at, as_exprs(rows_))));
      }
    }
  }

  // The reads of a phase that no store of this launch can change.
  std::vector<ir::Expr> movable_reads(const Phase& phase) const {
    const auto is_fixed = [&](const ir::Expr& read) {
      return !ir::any_node(read, [&](const ir::Expr& node) {
        return ir::is_reduction(node->op) || (node->op == ir::Op::Scalar && node->id < 0) ||
               (node->op == ir::Op::Read && !phase.serial.empty() && writes(program_, nest_, node->id));
      });
    };
    std::vector<ir::Expr> reads;
    for (const ir::Expr& root : expressions_of(phase)) {
      for (const ir::Expr& expr : outermost(root, [&](const ir::Expr& e) {
             return ir::is_reduction(e->op) || (e->op == ir::Op::Read && is_fixed(e));
           })) {
        if (expr->op == ir::Op::Read) add_distinct(reads, expr);
      }
    }
    return reads;
  }

  // Loads a thread's whole tile before its first store. A transposed tensor is loaded in vectors of its own.
  void stage_tile(const Phase& phase, Values& values) {
    for (const ir::Expr& read : movable_reads(phase)) {
      const bool is_transposed = nest_.rows.size() > 1 && ir::uses_index(read, nest_.rows.back().index) &&
                                 is_contiguous(program_, read, nest_.rows[nest_.rows.size() - 2].index);
      Func staged = new_func("staged", is_transposed ? LoopLevel(kernel_.root, lane_) : row_level_);
      staged(rows_) = lowering::shared_once(row_values_.fresh().unit(read));
      is_transposed ? staged.reorder(rows_[1], rows_[0]).vectorize(rows_[1]).unroll(rows_[0]) : staged.unroll(rows_[1]);
      values.define_unit(read, staged(rows_));
    }
  }

  // Loads for all the steps of a round before the first one's store.
  void stage_round(const Phase& phase, const Walk& walk, const LoopLevel& level, const Expr& step, const Expr& lane,
                   Values& values) {
    for (const ir::Expr& read : movable_reads(phase)) {
      if (!ir::uses_index(read, walk.loop.index)) continue;
      const Var own_step("step");
      Values loader = row_values_.fresh();
      loader.bind(walk.loop, walk.position(element_, Var("thread"), Var("rank"), own_step), walk.tile() * walk.depth);
      Func staged = new_func("staged", level);
      staged(joined<Var>({element_, own_step, Var("thread"), Var("rank")}, rows_)) =
          lowering::shared_once(loader.unit(read));
      unroll_rows(staged.unroll(own_step), {element_, own_step});
      if (walk.vector > 1) staged.vectorize(element_);
      const RDom& domain = domain_;
      values.define_unit(read, staged(joined<Expr>({domain[0], step, lane, domain[4]}, as_exprs(rows_))));
    }
  }

  // How many lanes each reduction of a phase gets, in a block that has only one row; 0 for one thread each.
  int lanes_for_reductions(const Phase& phase) {
    if (!has_shared_tensors(program_, nest_) || !phase.serial.empty()) return 0;
    Bounds bounds = row_values_.bounds();
    bounds.bind(phase.spread);
    const int64_t count = phase.spread.empty() ? 1 : bounds.most(phase.spread.back().extent);
    const auto is_long = [&](const ir::Expr& expr) {
      return ir::is_reduction(expr->op) && !is_row_reduction(program_, nest_, expr) &&
             bounds.most(expr->extent()) >= std::max(kLongReduction, count / 4);
    };
    const bool any_long =
        std::ranges::any_of(expressions_of(phase), [&](const ir::Expr& e) { return ir::any_node(e, is_long); });
    return any_long ? std::max<int>(tiling_.threads / std::bit_ceil<uint64_t>(std::max<int64_t>(count, 1)), 32) : 0;
  }

  void define_phase(const Phase& phase) {
    Values values = row_values_.fresh();
    const int update = body_.num_update_definitions();
    const int lanes = lanes_for_reductions(phase);
    const auto is_inner = [&](const ir::Expr& e) {
      return ir::is_reduction(e->op) && !is_row_reduction(program_, nest_, e);
    };
    const bool is_leaf =
        std::ranges::none_of(expressions_of(phase), [&](const ir::Expr& e) { return ir::any_node(e, is_inner); });
    const std::vector<ir::Loop> loops = joined(phase.spread, phase.serial);

    // Innermost first, five variables for each loop.
    std::vector<Walk> walks;
    std::vector<std::pair<std::string, Expr>> variables = {{"once", 1}};
    Values measure = values;
    for (size_t i = 0; i < loops.size(); ++i) {
      const bool is_innermost = is_leaf && i + 1 == loops.size();
      const bool is_shared = i + 1 == phase.spread.size();
      Walk walk = is_shared ? shared_walk(loops[i], measure, is_innermost, phase.serial.empty() && lanes == 0,
                                          lanes > 0 ? tiling_.threads / lanes : 0)
                            : serial_walk(loops[i], measure, is_innermost);
      if (is_shared && lanes > 0) walk.on_lanes = false;
      measure.bind(loops[i], 0);
      const std::string name = "loop" + std::to_string(i);
      if (i == 0) variables.clear();
      variables.insert(variables.begin(), {{name + "_element", walk.vector},
                                           {name + "_step", walk.depth},
                                           {name + "_round", walk.placeholder_rounds()},
                                           {name + "_thread", walk.width},
                                           {is_shared ? lowering::kClusterLoop : name + "_part", walk.parts}});
      walks.push_back(walk);
    }
    const RDom domain = domain_ = lowering::named_domain(variables);
    compute_reductions_at(values, LoopLevel(body_, domain[0]), lanes);
    if (phase.carried) values.define(carry(phase.carried->type), body_(rows_));
    if (loops.empty() && tiling_.unroll > 1) stage_tile(phase, values);

    std::vector<ir::Loop> overhanging = nest_.rows;
    for (size_t i = 0; i < walks.size(); ++i) {
      const Walk& walk = walks[i];
      const int first = 5 * static_cast<int>(walks.size() - 1 - i);
      const Expr step = domain[first + 2] * walk.depth + domain[first + 1];
      lowering::set_loop_extent(kernel_, body_, update, domain[first + 2],
                                walk.rounds_for(known_extent(walk.loop, values)));
      values.bind(walk.loop, walk.position(domain[first], domain[first + 3], domain[first + 4], step),
                  walk.tile() * walk.depth);
      overhanging.push_back(walk.loop);
      if (walk.cached)
        use_cache(walk, expressions_of(phase), values, {domain[first], step, domain[first + 3], domain[first + 4]});
      if (!walk.cached && walks.size() == 1 && walk.depth > 1) {
        stage_round(phase, walk, LoopLevel(body_, domain[2]), step, domain[3], values);
      }
    }
    std::vector<Expr> stores;
    stores.reserve(phase.stores.size());
    for (const Store& store : phase.stores) stores.push_back(values.write(store, overhanging));
    body_(rows_) = lowering::over_domain(
        domain, lowering::stores_call(phase.carried ? values.wide(phase.carried) : Expr(body_(rows_)), stores));

    Halide::Stage stage = body_.update(update).allow_race_conditions();
    std::vector<Halide::VarOrRVar> order;
    for (int i = 0; i < domain.dimensions(); ++i) order.emplace_back(domain[i]);
    unroll_rows(stage, order);
    for (size_t i = 0; i < walks.size(); ++i) {
      const int first = 5 * static_cast<int>(walks.size() - 1 - i);
      walks[i].spread(stage.unroll(domain[first + 1]), domain[first + 3], domain[first + 4]);
      if (walks[i].vector > 1) stage.vectorize(domain[first]);
    }
  }

  const Nest& nest_;
  const Tiling& tiling_;
  const Program& program_;
  lowering::Symbols& symbols_;
  lowering::Kernel kernel_;
  Values row_values_;
  std::vector<Var> rows_;
  Var element_{"element"};
  Var lane_{lowering::kLaneArgument};
  Var part_{lowering::kClusterLoop};
  LoopLevel row_level_;
  Func body_;
  RDom domain_;
  int funcs_ = 0;
  std::unordered_map<ir::Expr, Expr, ir::ExprHash, ir::ExprEqual> row_results_;
  std::unordered_map<ir::Expr, Func, ir::ExprHash, ir::ExprEqual> caches_;
};

}  // namespace

lowering::Kernel schedule(const TiledNest& work, lowering::Symbols& symbols) {
  return NestFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
