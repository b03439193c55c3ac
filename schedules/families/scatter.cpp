// A `for` that writes where data says, without reading its target. Sums come in five forms: `masked` keeps a few
// groups in registers, `private` gives each part its own copy of all groups, `sorted` and `fixed_point` serve very
// many, and `atomic` is for integers, or for users who allow it. `last_write` finds each element's final assignment.
#include <bit>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/families/families.h"
#include "schedules/families/keyed_sum.h"
#include "schedules/tiling/tiling_model.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kMaxMaskedGroups = 64;
constexpr int kMaskedThreads = 256;
constexpr double kSmallWorkspace = 0x1p20;  // Elements that any strategy may use.

// The statement with its ordered loops flattened into items, and its data-dependent axes into a key.
struct Scatter {
  LoopStep step;
  KeyedSum sum;
  std::vector<bool> is_key_axis;
  std::vector<Expr> key_shape;
  std::vector<Expr> indices;  // In terms of the item and the columns.
};

std::optional<Scatter> match_scatter(Program& program, const LoopStep& step) {
  const ir::Statement& statement = step.statement;
  const std::vector<Expr> shape = program.tensor(statement.target).shape;
  if (!reads_of(statement, statement.target).empty() ||
      !std::ranges::all_of(extents_of(statement.loops), ir::is_size_expr))
    return std::nullopt;
  Scatter found{step};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto is_column = [&](const ir::Loop& loop) {
      const auto uses = [&](const Expr& position) { return ir::uses_index(position, loop.index); };
      return is_index(statement.indices[axis], loop.index) && same_value(loop.extent, shape[axis]) &&
             std::ranges::count_if(statement.indices, uses) == 1;
    };
    const auto column = std::ranges::find_if(statement.loops, is_column);
    found.is_key_axis.push_back(column == statement.loops.end());
    found.is_key_axis.back() ? found.key_shape.push_back(shape[axis]) : found.sum.columns.push_back(*column);
  }
  std::vector<ir::Loop> ordered = statement.loops;
  std::erase_if(ordered, [&](const ir::Loop& loop) { return is_loop_of(found.sum.columns, loop.index); });
  std::vector<Expr> extents = extents_of(ordered);
  Bounds bounds(program);
  for (Expr& extent : extents) extent = bounds.simplify(greatest(extent, ir::integer(0)));
  // Leaves room for the last tile of a sort, and for its counts.
  if (classify_loops(statement).ordered.empty() || bounds.most(extents) > plan::kMaxExtent / 4.0 ||
      bounds.most(found.key_shape) >= plan::kMaxExtent)
    return std::nullopt;

  found.sum.items = program.add_loop("item", product(extents));
  const std::vector<Expr> positions = unflatten(ir::index(found.sum.items.index), extents);
  std::map<int, Expr> by_item;
  for (size_t i = 0; i < ordered.size(); ++i) by_item[ordered[i].index] = positions[i];
  std::vector<Expr> keys;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    found.indices.push_back(ir::substitute(statement.indices[axis], by_item));
    if (found.is_key_axis[axis]) keys.push_back(found.indices.back());
  }
  found.sum.groups = product(found.key_shape);
  found.sum.key = choose(in_range(keys, found.key_shape), flatten(keys, found.key_shape), found.sum.groups);
  found.sum.term = ir::substitute(statement.value, by_item);
  return found;
}

struct ScatterSettings {
  int parts = 1;
  int run = 32;
  int vector = 1;
  int depth = 4;
  int lanes = kMaskedThreads;
};

enum class Strategy { Masked, Private, Sorted, FixedPoint, Atomic, LastWrite };

class ScatterFamily : public FamilyOf<ScatterSettings> {
 public:
  ScatterFamily(const std::string& name, Strategy strategy, const Program& program, const Scatter& scatter)
      : FamilyOf(name, program), strategy_(strategy), step_(scatter.step) {
    Bounds bounds(program);
    items_ = bounds.most(scatter.sum.items.extent);
    groups_ = bounds.most(scatter.sum.groups);
    columns_ = bounds.most(extents_of(scatter.sum.columns));
    if (strategy == Strategy::Sorted) knobs_ = {{"run", &ScatterSettings::run, {16, 32, 128, 512}}};
    if (strategy == Strategy::Private)
      knobs_ = {{"parts", &ScatterSettings::parts, {2, 4, 8, 32, 128, 512, 2048, 8192, 32768}}};
    if (strategy != Strategy::Masked) return;
    knobs_ = {{"parts", &ScatterSettings::parts, {1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 512, 2048, 8192, 32768}}};
    if (program.target.is_host()) return;
    Program scratch = program;
    const Nest nest = masked_nest(scratch, *match_scatter(scratch, step_), 1, -1);
    widest_ = program.dense ? widest_vector(scratch, nest, nest.rows.back()) : 1;
    knobs_.push_back({"vector", &ScatterSettings::vector, {1, 2, 4, 8}});
    knobs_.push_back({"depth", &ScatterSettings::depth, {4, 8, 16}});
    knobs_.push_back({"lanes", &ScatterSettings::lanes, {32, 64, 128, 256}});
    width_ = bounds.most(nest.rows.back().extent);
    can_unroll_ = !bounds_a_loop(nest, nest.rows[nest.rows.size() - 2].index);
  }

 private:
  const char* object_to(const ScatterSettings& settings) const override {
    if (settings.vector > widest_ || (settings.vector < widest_ / 2 && settings.vector < 8))
      return "the vector does not suit the columns";
    // One thread may sum two runs, so a few large groups among many small ones would hold up the launch.
    if (settings.run > 32 && items_ < 2 * settings.run * groups_) return "the run is longer than most groups";
    const bool is_default = settings.lanes == kMaskedThreads && settings.depth == 4;
    if (!is_default && width_ < settings.lanes * settings.vector) return "the lanes outnumber the columns";
    if (settings.parts <= 8)
      return settings.parts * groups_ * columns_ > std::max(items_ * columns_, kSmallWorkspace) && settings.parts > 1
                 ? "the workspace would outgrow the input"
                 : nullptr;
    if (settings.parts * 4.0 > items_) return "the parts would be nearly empty";
    const double share = strategy_ == Strategy::Masked ? 0.015 : 0.5;
    return settings.parts * groups_ * columns_ > std::max(share * items_ * columns_, kSmallWorkspace)
               ? "the workspace would be too large"
               : nullptr;
  }

  Launches launches(const ScatterSettings& settings, Program& program) const override {
    const Scatter scatter = *match_scatter(program, step_);
    switch (strategy_) {
      case Strategy::Masked: return masked(program, scatter, settings);
      case Strategy::Private: return privatised(program, scatter, settings.parts);
      case Strategy::Atomic: return atomic(program, scatter);
      case Strategy::LastWrite: return last_write(program, scatter);
      default: {
        Launches all;
        const GroupTotal total = strategy_ == Strategy::Sorted ? sum_by_sorting(program, scatter.sum, settings.run, all)
                                                               : sum_in_fixed_point(program, scatter.sum, all);
        return joined(all, {add_to_target(program, scatter, total)});
      }
    }
  }

  static Launch add_to_target(Program& program, const Scatter& scatter, const GroupTotal& total) {
    const std::vector<ir::Loop> keys = program.loops_over(scatter.key_shape);
    std::vector<ir::Loop> loops;
    size_t key = 0;
    for (bool is_key : scatter.is_key_axis)
      loops.push_back(is_key ? keys[key++] : scatter.sum.columns[loops.size() - key]);
    Expr value = total(flatten(indices_of(keys), scatter.key_shape));
    if (!scatter.step.starts_at_zero) value = value_before(program, scatter.step, indices_of(loops)) + value;
    return launch_of(program, program.define(scatter.step.statement.target, loops, value));
  }

  static int add_partials(Program& program, const KeyedSum& sum, int parts) {
    return program.add_temporary("partial", sum.term->type,
                                 joined({ir::integer(parts), sum.groups}, extents_of(sum.columns)));
  }

  static Launch add_up_parts(Program& program, const Scatter& scatter, int partials) {
    return add_to_target(program, scatter, [&](const Expr& group) {
      const ir::Loop part = program.add_loop("part", program.tensor(partials).shape[0]);
      return ir::reduce(
          ir::Op::Sum, part.index, part.extent,
          program.read(partials, joined({ir::index(part.index), group}, indices_of(scatter.sum.columns))));
    });
  }

  // Where there are few columns, parts take the items in turn, so that neighbouring threads read neighbouring items.
  static std::pair<ir::Loop, std::map<int, Expr>> items_of_part(Program& program, const KeyedSum& sum,
                                                                const ir::Loop& part) {
    const int64_t parts = part.extent->integer;
    const ir::Loop turn = program.add_loop("turn", ceil_div(sum.items.extent, parts));
    const Expr own = ir::index(part.index);
    const Expr step = ir::index(turn.index);
    const bool is_wide = Bounds(program).most(extents_of(sum.columns)) >= kMaskedThreads;
    return {turn, {{sum.items.index, is_wide ? own * turn.extent + step : step * parts + own}}};
  }

  static Nest masked_nest(Program& program, const Scatter& scatter, int parts, int partials) {
    const KeyedSum& sum = scatter.sum;
    if (partials < 0) partials = add_partials(program, sum, parts);
    const ir::Loop part = program.add_loop("part", ir::integer(parts));
    const ir::Loop group = program.add_loop("group", sum.groups);
    const auto [turn, item] = items_of_part(program, sum, part);
    const Expr belongs =
        both(less(ir::index(sum.items.index), sum.items.extent), equals(sum.key, ir::index(group.index)));
    const Expr term = ir::substitute(choose(belongs, sum.term, ir::number(0, sum.term->type)), item);
    // The group comes last but one, where a tiling unrolls.
    std::vector<ir::Loop> rows = joined({part}, sum.columns);
    rows.insert(rows.end() - 1, group);
    return {rows,
            {{.stores = {{partials, indices_of(joined({part, group}, sum.columns)),
                          ir::reduce(ir::Op::Sum, turn.index, turn.extent, term)}}}}};
  }

  // Nothing where the columns are too few for it.
  std::optional<Tiling> masked_tiling(const ScatterSettings& settings) const {
    if (width_ < settings.lanes * settings.vector) return std::nullopt;
    const int share = settings.lanes < kMaskedThreads ? 1 : 0;
    const int unroll = can_unroll_ ? std::clamp<int>(groups_, 1, (share ? 16 : 32) / std::max(settings.vector, 2)) : 1;
    return Tiling{.vector = settings.vector,
                  .lanes = settings.lanes,
                  .threads = kMaskedThreads,
                  .unroll = unroll,
                  .depth = settings.depth,
                  .share = share};
  }

  Launches masked(Program& program, const Scatter& scatter, const ScatterSettings& settings) const {
    const int partials = add_partials(program, scatter.sum, settings.parts);
    const Nest nest = masked_nest(program, scatter, settings.parts, partials);
    const auto tiling = masked_tiling(settings);
    return {{TiledNest{nest, tiling ? *tiling : default_tiling(program, nest)}},
            add_up_parts(program, scatter, partials)};
  }

  // Masked sums with equal `parts` differ only in the tiling of their first launch.
  Model model_at(const SizePoint& point) const override {
    const Model whole = FamilyOf::model_at(point);
    if (strategy_ != Strategy::Masked) return whole;
    using Costs = std::pair<TilingCost, double>;
    return [=, this, known = std::map<int, Costs>()](const ScatterSettings& settings) mutable {
      const auto tiling = masked_tiling(settings);
      if (!tiling) return whole(settings);
      if (!known.contains(settings.parts)) {
        Program scratch = program_;
        const Launches both = launches(settings, scratch);
        known.emplace(settings.parts, Costs{TilingCost(scratch, std::get<TiledNest>(both[0].work).nest, point),
                                            estimate(scratch, {both[1]}, point)});
      }
      return known.at(settings.parts).first.microseconds(*tiling) + known.at(settings.parts).second;
    };
  }

  static Launches privatised(Program& program, const Scatter& scatter, int parts) {
    const KeyedSum& sum = scatter.sum;
    const int partials = add_partials(program, sum, parts);
    const ir::Loop part = program.add_loop("part", ir::integer(parts));
    const auto [turn, item] = items_of_part(program, sum, part);
    const std::vector<Expr> place =
        joined({ir::index(part.index), ir::substitute(sum.key, item)}, indices_of(sum.columns));
    const Store store{partials, place, program.read(partials, place) + ir::substitute(sum.term, item),
                      less(item.begin()->second, sum.items.extent)};
    return {fill(program, partials, 0),
            launch_of(program, {joined({part}, sum.columns), {{.serial = {turn}, .stores = {store}}}}),
            add_up_parts(program, scatter, partials)};
  }

  static Launches atomic(Program& program, const Scatter& scatter) {
    const KeyedSum& sum = scatter.sum;
    const int target = scatter.step.statement.target;
    const bool is_direct = program.tensor(target).type == sum.term->type;
    const int sums = is_direct ? target : add_partials(program, sum, 1);
    const std::vector<Expr> place =
        is_direct ? scatter.indices : joined({ir::integer(0), sum.key}, indices_of(sum.columns));
    const Nest nest{
        joined({sum.items}, sum.columns),
        {{.stores = {{.tensor = sums, .indices = place, .value = sum.term, .mode = Store::Mode::AtomicAdd}}}}};
    Launches all;
    if (!is_direct || scatter.step.starts_at_zero) all.push_back(fill(program, sums, 0));
    all.push_back(launch_of(program, nest));
    if (!is_direct) all.push_back(add_up_parts(program, scatter, sums));
    return all;
  }

  static Launches last_write(Program& program, const Scatter& scatter) {
    const KeyedSum& sum = scatter.sum;
    const int target = scatter.step.statement.target;
    const int last = program.add_temporary("last_item", ElementType::I32, {sum.groups});
    const Expr item = ir::index(sum.items.index);
    Launches all = {fill(program, last, -1)};
    if (scatter.step.starts_at_zero) all.push_back(fill(program, target, 0));
    all.push_back(launch_of(
        program,
        {{sum.items},
         {{.stores = {{.tensor = last, .indices = {sum.key}, .value = item, .mode = Store::Mode::AtomicMax}}}}}));
    all.push_back(launch_of(
        program, {joined({sum.items}, sum.columns),
                  {{.stores = {{target, scatter.indices, sum.term, equals(program.read(last, {sum.key}), item)}}}}}));
    return all;
  }

  Strategy strategy_;
  LoopStep step_;
  double items_;
  double groups_;
  double columns_;
  int widest_ = 1;
  int64_t width_ = 0;  // Of the last column, where a masked sum is tiled by its knobs.
  bool can_unroll_ = false;
};

}  // namespace

void add_scatter(const Program& program, const LoopStep& step, Families& families) {
  Program scratch = program;
  const auto scatter = match_scatter(scratch, step);
  if (!scatter) return;
  const auto add = [&](const std::string& name, Strategy strategy) {
    families.push_back(std::make_unique<ScatterFamily>(name, strategy, program, *scatter));
  };
  if (step.statement.kind == ir::Statement::Kind::Assign) return add("last_write", Strategy::LastWrite);
  if (!is_reorderable_sum(program, step.statement)) return;
  if (Bounds(program).most(scatter->sum.groups) <= kMaxMaskedGroups) add("masked", Strategy::Masked);
  add("private", Strategy::Private);
  add("sorted", Strategy::Sorted);
  if (scatter->sum.term->type == ElementType::F32 &&
      Bounds(program).most(scatter->sum.items.extent) <= kMaxFixedPointItems)
    add("fixed_point", Strategy::FixedPoint);
  if (program.allow_atomics || !is_float(scatter->sum.term->type)) add("atomic", Strategy::Atomic);
}

}  // namespace tilewright::schedules
