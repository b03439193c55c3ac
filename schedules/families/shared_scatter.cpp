// A scattered `+=` within rows, as in the gradient of a gather. A block sums a tile of one row's groups in shared
// memory, so the target is written once, and nothing is cleared or sorted in the workspace.
#include <algorithm>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/common/machine.h"
#include "schedules/families/scatter.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// Each tile's block looks through all of a row's items. Between them, they may read so many times what a row holds.
constexpr double kMostRereadItems = 4;
// Of one multiprocessor. Those on 64 bits or on floats are loops of comparisons and swaps.
constexpr double kSharedAtomicsPerCycle = 3;

bool needs_fixed_point(const Program& program, const KeyedSum& sum) {
  return is_float(sum.term->type) && !program.allow_atomics;
}

struct SharedScatterSettings {
  int tile = 256;
  int threads = 128;
  int vector = 1;
  int depth = 1;
};

class SharedScatterFamily : public FamilyOf<SharedScatterSettings> {
  using Settings = SharedScatterSettings;

 public:
  SharedScatterFamily(const Program& program, const Scatter& scatter)
      : FamilyOf("shared", program), step_(scatter.step), sum_(scatter.sum) {
    knobs_ = {{"tile", &Settings::tile, {64, 256, 512, 1024, 2048, 4096}},
              {"threads", &Settings::threads, {64, 128, 256, 512}},
              {"vector", &Settings::vector, {1, 2, 4}},
              {"depth", &Settings::depth, {2, 4, 1}, {}, true, true}};
  }

 private:
  const char* object_to(const Settings& settings) const override {
    Bounds bounds(program_);
    const int64_t groups = bounds.most(sum_.groups);
    const auto items = static_cast<double>(bounds.most(sum_.items.extent));
    if (settings.tile > std::max<int64_t>(2 * groups, 64)) return "the tile is larger than a row";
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
      const double busy = std::min(rows * std::ceil(groups / settings.tile), machine.processors);
      return soft_maximum(
          {nests(settings), updates / (busy * kSharedAtomicsPerCycle * machine.cycles_per_microsecond)});
    };
  }

  Launches launches(const Settings& settings, Program& program) const override {
    const Scatter scatter = *match_scatter(program, step_, true);
    const KeyedSum& sum = scatter.sum;
    const ir::Loop tile = program.add_loop(ceil_div(sum.groups, settings.tile));
    const ir::Loop member = program.add_loop(ir::integer(settings.tile));
    const Expr first = is_number(tile.extent, 1) ? ir::integer(0) : ir::index(tile.index) * settings.tile;
    // The updates of other tiles' groups are out of range, and so dropped.
    const KeyedSum within{.items = sum.items, .groups = member.extent, .key = sum.key - first, .term = sum.term};
    AtomicSum atomic =
        (needs_fixed_point(program_, sum_) ? in_fixed_point : in_any_order)(program, within, Place::Shared);

    std::vector<Expr> at = scatter.indices;
    const std::vector<Expr> keys = unflatten(first + ir::index(member.index), scatter.key_shape);
    for (size_t axis = 0, key = 0; axis < at.size(); ++axis)
      at[axis] = scatter.is_key_axis[axis] ? keys[key++] : at[axis];
    Expr total = atomic.total(ir::index(member.index));
    if (!step_.starts_at_zero) total = value_before(program, step_, at) + total;
    atomic.phases.push_back({.spread = {member}, .stores = {{step_.statement.target, at, total}}});
    return {TiledNest{{joined(sum.columns, {tile}), atomic.phases},
                      {.along = 1,
                       .vector = settings.vector,
                       .lanes = settings.threads,
                       .threads = settings.threads,
                       .depth = settings.depth}}};
  }

  static AtomicSum in_any_order(Program& program, const KeyedSum& sum, Place place) {
    const int sums = program.add_temporary("sum", sum.term->type, {sum.groups}, place);
    const ir::Loop group = program.add_loop(sum.groups);
    const Store update{.tensor = sums, .indices = {sum.key}, .value = sum.term, .mode = Store::Mode::AtomicAdd};
    return {{{.spread = {group}, .stores = {{sums, {ir::index(group.index)}, sum.identity()}}},
             {.spread = {sum.items}, .stores = {update}}},
            [sums, &program](const Expr& at) { return program.read(sums, {at}); }};
  }

  LoopStep step_;
  KeyedSum sum_;
};

}  // namespace

void add_shared_scatter(const Program& program, const LoopStep& step, Families& families) {
  if (program.target.is_host() || step.statement.kind != ir::Statement::Kind::Accumulate) return;
  Program scratch = program;
  const auto scatter = match_scatter(scratch, step, true);
  // Blocks that took neighbouring elements of the target would each use a sliver of every sector.
  if (!scatter || scatter->is_key_axis.empty() || !scatter->is_key_axis.back()) return;
  const KeyedSum& sum = scatter->sum;
  if (!is_reorderable_sum(program, step.statement) || has_reduction(sum.term) || has_reduction(sum.key) ||
      (needs_fixed_point(program, sum) && !fits_fixed_point(program, sum))) {
    return;
  }
  auto family = std::make_unique<SharedScatterFamily>(program, *scatter);
  if (!family->legal_settings().empty()) families.push_back(std::move(family));
}

}  // namespace tilewright::schedules
