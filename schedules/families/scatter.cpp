// A `for` that writes where data says. Sums, and likewise minima and maxima, come in six forms: `masked` keeps a few
// groups in registers, `shared` those of a row in shared memory, `private` gives each part its own copy of all groups,
// `sorted` and `fixed_point` serve very many, and `atomic` is for integers, or for users who allow it. `last_write`
// finds each element's final assignment.
#include "schedules/families/scatter.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/families/families.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kMaxMaskedGroups = 64;
constexpr int kMaxSharedCounters = 12 * 1024;

struct ScatterSettings {
  int parts = 1;
  int run = 32;
};

enum class Strategy { Private, Sorted, FixedPoint, Atomic, LastWrite };

class ScatterFamily : public FamilyOf<ScatterSettings> {
 public:
  ScatterFamily(const std::string& name, Strategy strategy, const Program& program, const Scatter& scatter)
      : FamilyOf(name, program), strategy_(strategy), step_(scatter.step), sum_(scatter.sum) {
    if (strategy == Strategy::Sorted) knobs_ = {{"run", &ScatterSettings::run, {16, 32, 128, 512}}};
    if (strategy == Strategy::Private)
      knobs_ = {{"parts", &ScatterSettings::parts, {2, 4, 8, 32, 128, 512, 2048, 8192, 32768}}};
    if (strategy == Strategy::Atomic && counts_in_shared_memory())
      knobs_ = {{"parts", &ScatterSettings::parts, {1, 8, 32, 128, 512}}};
  }

 private:
  bool counts_in_shared_memory() const {
    Bounds bounds(program_);
    if (program_.target.is_host() || is_float(sum_.term->type) || !sum_.columns.empty()) return false;
    const int64_t largest = INT32_MAX / std::max<int64_t>(bounds.most(sum_.items.extent), 1);
    return bounds.most(sum_.groups) <= kMaxSharedCounters && bounds.of(sum_.term).within({-largest, largest});
  }

  const char* object_to(const ScatterSettings& settings) const override {
    Bounds bounds(program_);
    // One thread may sum two runs, so a few large groups among many small ones would hold up the launch.
    if (settings.run > 32 && bounds.most(sum_.items.extent) < bounds.most(sum_.groups) * 2 * settings.run)
      return "the run is longer than most groups";
    return strategy_ == Strategy::Private ? objection_to_parts(program_, sum_, settings.parts, 0.5) : nullptr;
  }

  Launches launches(const ScatterSettings& settings, Program& program) const override {
    const Scatter scatter = *match_scatter(program, step_);
    switch (strategy_) {
      case Strategy::Private: return privatised(program, scatter, settings.parts);
      case Strategy::Atomic:
        return settings.parts == 1 ? atomic(program, scatter) : count_in_blocks(program, scatter, settings.parts);
      case Strategy::LastWrite: return last_write(program, scatter);
      default: {
        Launches all;
        const GroupTotal total = strategy_ == Strategy::Sorted ? sum_by_sorting(program, scatter.sum, settings.run, all)
                                                               : sum_in_fixed_point(program, scatter.sum, all);
        return joined(all, {add_to_target(program, scatter, total)});
      }
    }
  }

  static Launches privatised(Program& program, const Scatter& scatter, int parts) {
    const KeyedSum& sum = scatter.sum;
    const int partials = add_partials(program, sum, parts);
    const ir::Loop part = program.add_loop(ir::integer(parts));
    const auto [turn, item] = items_of_part(program, sum, part);
    const std::vector<Expr> place =
        joined({ir::index(part.index), ir::substitute(sum.key, item)}, indices_of(sum.columns));
    const Store store{partials, place,
                      ir::binary(sum.combine, program.read(partials, place), ir::substitute(sum.term, item)),
                      less(item.begin()->second, sum.items.extent)};
    return {fill(program, partials, [&](const auto&) { return sum.identity(); }),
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

  // Each block counts its share of the items in shared memory, and then adds what it has found.
  static Launches count_in_blocks(Program& program, const Scatter& scatter, int parts) {
    constexpr int kThreads = 512;
    constexpr int kGrain = 32;  // Keeps the vectors of every part aligned.
    const KeyedSum& sum = scatter.sum;
    const int sums = add_partials(program, sum, 1);
    const int counts = program.add_temporary("count", ElementType::I32, {sum.groups}, Place::Shared);
    const ir::Loop part = program.add_loop(ir::integer(parts));
    const ir::Loop group = program.add_loop(sum.groups);
    const ir::Loop turn = program.add_loop(ceil_div(sum.items.extent, int64_t{parts} * kGrain) * kGrain);
    const Expr item = ir::index(part.index) * turn.extent + ir::index(turn.index);
    const auto of_item = [&](const Expr& expr) { return ir::substitute(expr, {{sum.items.index, item}}); };
    const Expr own = ir::index(group.index);
    const Expr count = program.read(counts, {own});
    const Store tally{
        counts, {of_item(sum.key)}, of_item(sum.term), less(item, sum.items.extent), Store::Mode::AtomicAdd};
    const Store flush{sums,
                      {ir::integer(0), own},
                      count,
                      ir::unary(ir::Op::Not, equals(count, ir::integer(0))),
                      Store::Mode::AtomicAdd};
    const Nest nest{{part},
                    {{.spread = {group}, .stores = {{counts, {own}, ir::integer(0)}}},
                     {.spread = {turn}, .stores = {tally}},
                     {.spread = {group}, .stores = {flush}}}};
    return {fill(program, sums, 0),
            TiledNest{nest, {.along = 1, .vector = 4, .lanes = kThreads, .threads = kThreads, .depth = 4}},
            add_up_parts(program, scatter, sums)};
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
  KeyedSum sum_;
};

}  // namespace

void add_scatter(const Program& program, const LoopStep& step, Families& families) {
  add_shared_scatter(program, step, families);
  Program scratch = program;
  const auto scatter = match_scatter(scratch, step);
  if (!scatter) return;
  const auto add = [&](const std::string& name, Strategy strategy) {
    families.push_back(std::make_unique<ScatterFamily>(name, strategy, program, *scatter));
  };
  if (scatter->is_last_write) return add("last_write", Strategy::LastWrite);
  const bool adds = scatter->sum.combine == ir::Op::Add;
  if (adds && !is_reorderable_sum(program, step.statement)) return;
  if (Bounds(program).most(scatter->sum.groups) <= kMaxMaskedGroups) add_masked(program, step, families);
  add("private", Strategy::Private);
  add("sorted", Strategy::Sorted);
  if (!adds) return;
  if (fits_fixed_point(program, scatter->sum)) add("fixed_point", Strategy::FixedPoint);
  if (program.allow_atomics || !is_float(scatter->sum.term->type)) add("atomic", Strategy::Atomic);
}

}  // namespace tilewright::schedules
