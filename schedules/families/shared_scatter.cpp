// A scatter within rows, as in the gradient of a gather. A block combines a tile of one row's groups in shared memory,
// so the target is written once, and nothing is cleared or sorted in the workspace. With `parts`, blocks share a row's
// items, and a second launch combines what they found.
#include <algorithm>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/rankings.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/common/machine.h"
#include "schedules/families/scatter.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// Each tile's block looks through all of a row's items. Between them, they may read so many times what a row holds.
constexpr double kMostRereadItems = 4;
// With 16 bytes for each group.
constexpr int kLargestWideTile = 2048;
// Of one multiprocessor. Those on 64 bits or on floats are loops of comparisons and swaps.
constexpr double kSharedAtomicsPerCycle = 3;

bool needs_fixed_point(const Program& program, const KeyedSum& sum) {
  return sum.combine == ir::Op::Add && is_float(sum.term->type) && !program.allow_atomics;
}

AtomicSum sums_in_block(Program& program, const KeyedSum& sum) {
  const int sums = program.add_temporary("sum", sum.term->type, {sum.groups}, Place::Shared);
  const ir::Loop group = program.add_loop(sum.groups);
  const Store update{.tensor = sums, .indices = {sum.key}, .value = sum.term, .mode = Store::Mode::AtomicAdd};
  return {{{.spread = {group}, .stores = {{sums, {ir::index(group.index)}, sum.identity()}}},
           {.spread = {sum.items}, .stores = {update}}},
          [sums, &program](const Expr& at) { return program.read(sums, {at}); }};
}

// Finds each group's highest rank, an integer in the order of the terms. Then the items that have it store their term.
AtomicSum extremes_in_block(Program& program, const KeyedSum& sum) {
  const ElementType type = sum.term->type;
  const ElementType rank_type = type == ElementType::F32 ? ElementType::I32 : ElementType::I64;
  const Interval ranks = Interval::of_type(rank_type);
  Expr rank = is_float(type) ? float_bits(sum.term) : sum.term;
  Expr term = sum.term;
  if (is_float(type)) rank = choose(less(rank, ir::integer(0)), ir::integer(ranks.min) - rank - 1, rank);
  if (sum.combine == ir::Op::Min) rank = ir::integer(-1) - rank;
  if (is_float(type)) {
    rank = choose(equals(term, term), rank, ir::integer(ranks.max));
    term = choose(equals(term, term), term, ir::real(NAN, type));
  }
  const int highest = program.add_temporary("rank", rank_type, {sum.groups}, Place::Shared);
  const int extremes = program.add_temporary("extreme", type, {sum.groups}, Place::Shared);
  const ir::Loop group = program.add_loop(sum.groups);
  const Expr own = ir::index(group.index);
  const Store contend{.tensor = highest, .indices = {sum.key}, .value = rank, .mode = Store::Mode::AtomicMax};
  return {{{.spread = {group}, .stores = {{highest, {own}, ir::integer(ranks.min)}, {extremes, {own}, sum.identity()}}},
           {.spread = {sum.items}, .stores = {contend}},
           {.spread = {sum.items},
            .stores = {{extremes, {sum.key}, term, equals(program.read(highest, {sum.key}), rank)}}}},
          [extremes, &program](const Expr& at) { return program.read(extremes, {at}); }};
}

struct SharedScatterSettings {
  int tile = 256;
  int threads = 128;
  int vector = 1;
  int depth = 1;
  int parts = 1;
};

class SharedScatterFamily : public FamilyOf<SharedScatterSettings> {
  using Settings = SharedScatterSettings;

 public:
  SharedScatterFamily(const Program& program, const Scatter& scatter)
      : FamilyOf("shared", program), step_(scatter.step), sum_(scatter.sum) {
    knobs_ = {{"tile", &Settings::tile, {64, 256, 512, 1024, 2048, 4096}},
              {"threads", &Settings::threads, {64, 128, 256, 512}},
              {"vector", &Settings::vector, {1, 2, 4}},
              {"parts", &Settings::parts, {1, 8, 32, 128, 512}},
              {"depth", &Settings::depth, {2, 4, 1}, {}, true, true}};
  }

 private:
  const char* object_to(const Settings& settings) const override {
    Bounds bounds(program_);
    const int64_t groups = bounds.most(sum_.groups);
    const auto items = static_cast<double>(bounds.most(sum_.items.extent));
    if (settings.tile > std::max<int64_t>(2 * groups, 64)) return "the tile is larger than a row";
    if (settings.tile > kLargestWideTile && sum_.combine != ir::Op::Add && sum_.term->type != ElementType::F32)
      return "the tile does not fit shared memory";
    if (settings.parts > 1 && items < 4.0 * settings.parts * std::max<double>(groups, settings.threads))
      return "the parts would have too few items for their groups";
    if (settings.threads * settings.vector > 2 * std::max<double>(settings.tile, items))
      return "the threads outnumber the items";
    const bool rereads = static_cast<double>(ceil_div(groups, settings.tile)) * items >
                         kMostRereadItems * (items + static_cast<double>(groups));
    return rereads ? "too many tiles would each read all items" : nullptr;
  }

  Model model_at(const SizePoint& point) const override {
    Bounds bounds(program_, point);
    const Machine machine(program_.target);
    const double groups = std::max<double>(bounds.most(sum_.groups), 1);
    const double rows = std::max(bounds.most(extents_of(sum_.columns)), 1.0);
    // A warp's items take turns where they meet in a group.
    const double updates = rows * static_cast<double>(bounds.most(sum_.items.extent)) *
                           (needs_fixed_point(program_, sum_) ? 2 : 1) * std::max(kWarpThreads / groups, 1.0);
    return [=, nests = FamilyOf::model_at(point)](const Settings& settings) {
      const double busy = std::min(rows * settings.parts * std::ceil(groups / settings.tile), machine.processors);
      return soft_maximum(
          {nests(settings), updates / (busy * kSharedAtomicsPerCycle * machine.cycles_per_microsecond)});
    };
  }

  Launches launches(const Settings& settings, Program& program) const override {
    const Scatter scatter = *match_scatter(program, step_, true);
    const KeyedSum& sum = scatter.sum;
    const ir::Loop tile = program.add_loop(ceil_div(sum.groups, settings.tile));
    const ir::Loop part = program.add_loop(ir::integer(settings.parts));
    const ir::Loop member = program.add_loop(ir::integer(settings.tile));
    const Expr first = is_number(tile.extent, 1) ? ir::integer(0) : ir::index(tile.index) * settings.tile;
    KeyedSum own = settings.parts == 1 ? sum : share_of_part(program, sum, part);
    // The updates of other tiles' groups are out of range, and so dropped.
    own.key = own.key - first;
    own.groups = member.extent;
    own.columns.clear();
    AtomicSum atomic = sum.combine != ir::Op::Add        ? extremes_in_block(program, own)
                       : needs_fixed_point(program, sum) ? in_fixed_point(program, own, Place::Shared)
                                                         : sums_in_block(program, own);
    const Expr group = first + ir::index(member.index);
    const Expr total = atomic.total(ir::index(member.index));
    const auto walk = [&](const Store& result) -> Launch {
      const Tiling tiling{.along = 1,
                          .vector = settings.vector,
                          .lanes = settings.threads,
                          .threads = settings.threads,
                          .depth = settings.depth};
      return TiledNest{
          {joined(sum.columns, {part, tile}), joined(atomic.phases, {{.spread = {member}, .stores = {result}}})},
          tiling};
    };
    if (settings.parts == 1) return {walk(store_in_target(program, scatter, group, total))};

    const auto at = [&](const Expr& of, const Expr& key) { return joined(indices_of(sum.columns), {of, key}); };
    const int partials =
        program.add_temporary("partial", total->type, joined(extents_of(sum.columns), {part.extent, sum.groups}));
    const ir::Loop over = program.add_loop(part.extent);
    return {walk({partials, at(ir::index(part.index), group), total}),
            add_to_target(program, scatter, [&](const Expr& key) {
              return combine_over(sum.combine, over, program.read(partials, at(ir::index(over.index), key)));
            })};
  }

  static KeyedSum share_of_part(Program& program, KeyedSum sum, const ir::Loop& part) {
    constexpr int kGrain = 32;  // Keeps the vectors of every part aligned.
    const ir::Loop turn = program.add_loop(ceil_div(sum.items.extent, part.extent->integer * kGrain) * kGrain);
    const Expr item = ir::index(part.index) * turn.extent + ir::index(turn.index);
    sum.key = choose(less(item, sum.items.extent), ir::substitute(sum.key, {{sum.items.index, item}}), sum.groups);
    sum.term = ir::substitute(sum.term, {{sum.items.index, item}});
    sum.items = turn;
    return sum;
  }

  static Store store_in_target(const Program& program, const Scatter& scatter, const Expr& group, Expr total) {
    std::vector<Expr> at = scatter.indices;
    const std::vector<Expr> keys = unflatten(group, scatter.key_shape);
    for (size_t axis = 0, key = 0; axis < at.size(); ++axis)
      at[axis] = scatter.is_key_axis[axis] ? keys[key++] : at[axis];
    if (!scatter.step.starts_at_zero || scatter.sum.combine != ir::Op::Add)
      total = ir::binary(scatter.sum.combine, value_before(program, scatter.step, at), total);
    return {scatter.step.statement.target, at, total};
  }

  LoopStep step_;
  KeyedSum sum_;
};

}  // namespace

void add_shared_scatter(const Program& program, const LoopStep& step, Families& families) {
  if (program.target.is_host()) return;
  Program scratch = program;
  const auto scatter = match_scatter(scratch, step, true);
  // Blocks that took neighbouring elements of the target would each use a sliver of every sector.
  if (!scatter || scatter->is_last_write || scatter->is_key_axis.empty() || !scatter->is_key_axis.back()) return;
  const KeyedSum& sum = scatter->sum;
  if ((sum.combine == ir::Op::Add && !is_reorderable_sum(program, step.statement)) ||
      sum.term->type == ElementType::Bool || has_reduction(sum.term) || has_reduction(sum.key) ||
      (needs_fixed_point(program, sum) && !fits_fixed_point(program, sum))) {
    return;
  }
  auto family = std::make_unique<SharedScatterFamily>(program, *scatter);
  if (!family->legal_settings().empty()) families.push_back(std::move(family));
}

}  // namespace tilewright::schedules
