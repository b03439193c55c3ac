// A scatter into a few groups, whose sums each thread keeps in registers.
#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/families/scatter.h"
#include "schedules/tiling/tiling_cost.h"
#include "schedules/tiling/vectors.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kMaskedThreads = 256;
constexpr double kWorkspaceShare = 0.015;

struct MaskedSettings {
  int parts = 1;
  int vector = 1;
  int depth = 4;
  int lanes = kMaskedThreads;
};

Nest masked_nest(Program& program, const Scatter& scatter, int parts) {
  const KeyedSum& sum = scatter.sum;
  const int partials = add_partials(program, sum, parts);
  const ir::Loop part = program.add_loop(ir::integer(parts));
  const ir::Loop group = program.add_loop(sum.groups);
  const auto [turn, item] = items_of_part(program, sum, part);
  const Expr belongs =
      both(less(ir::index(sum.items.index), sum.items.extent), equals(sum.key, ir::index(group.index)));
  const Expr term = ir::substitute(choose(belongs, sum.term, sum.identity()), item);
  // The group comes last but one, where a tiling unrolls.
  std::vector<ir::Loop> rows = joined({part}, sum.columns);
  rows.insert(rows.end() - 1, group);
  return {rows,
          {{.stores = {
                {partials, indices_of(joined({part, group}, sum.columns)), combine_over(sum.combine, turn, term)}}}}};
}

class MaskedFamily : public FamilyOf<MaskedSettings> {
 public:
  MaskedFamily(const Program& program, const LoopStep& step) : FamilyOf("masked", program), step_(step) {
    Program scratch = program;
    const Scatter scatter = *match_scatter(scratch, step);
    sum_ = scatter.sum;
    knobs_ = {{"parts", &MaskedSettings::parts, {1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 512, 2048, 8192, 32768}}};
    if (program.target.is_host()) return;
    knobs_.push_back({"vector", &MaskedSettings::vector, {1, 2, 4, 8}});
    knobs_.push_back({"depth", &MaskedSettings::depth, {4, 8, 16}});
    knobs_.push_back({"lanes", &MaskedSettings::lanes, {16, 32, 64, 128, 256}});
    const Nest nest = masked_nest(scratch, scatter, 1);
    widest_ = program.dense ? Vectors(scratch, nest).widest(nest.rows.back().index) : 1;
    width_ = Bounds(scratch).most(nest.rows.back().extent);
    if (!bounding_indices(nest).contains(nest.rows[nest.rows.size() - 2].index))
      most_unrolled_ = Bounds(program).most(sum_.groups);
  }

 private:
  const char* object_to(const MaskedSettings& settings) const override {
    if (settings.vector > widest_ || (settings.vector < widest_ / 2 && settings.vector < 8))
      return "the vector does not suit the columns";
    const bool is_default = settings.lanes == kMaskedThreads && settings.depth == 4;
    if (!is_default && !masked_tiling(settings)) return "the lanes outnumber the columns";
    return objection_to_parts(program_, sum_, settings.parts, kWorkspaceShare);
  }

  // Nothing where the columns are too few for it.
  std::optional<Tiling> masked_tiling(const MaskedSettings& settings) const {
    if (width_ < settings.lanes * settings.vector) return std::nullopt;
    const int share = settings.lanes < kMaskedThreads ? 1 : 0;
    const int unroll = std::clamp<int>(most_unrolled_, 1, (share ? 16 : 32) / std::max(settings.vector, 2));
    return Tiling{.vector = settings.vector,
                  .lanes = settings.lanes,
                  .threads = kMaskedThreads,
                  .unroll = unroll,
                  .depth = settings.depth,
                  .share = share};
  }

  Launches launches(const MaskedSettings& settings, Program& program) const override {
    const Scatter scatter = *match_scatter(program, step_);
    const Nest nest = masked_nest(program, scatter, settings.parts);
    const auto tiling = masked_tiling(settings);
    return {TiledNest{nest, tiling ? *tiling : default_tiling(program, nest)},
            add_up_parts(program, scatter, nest.phases[0].stores[0].tensor)};
  }

  // Settings with equal `parts` differ only in the tiling of their first launch.
  Model model_at(const SizePoint& point) const override {
    std::map<int, std::pair<TilingCost, double>> costs;
    for (int parts : knobs_[0].values) {
      if (width_ == 0 || objection_to_parts(program_, sum_, parts, kWorkspaceShare)) continue;
      Program scratch = program_;
      const Scatter scatter = *match_scatter(scratch, step_);
      const Nest nest = masked_nest(scratch, scatter, parts);
      const Launch total = add_up_parts(scratch, scatter, nest.phases[0].stores[0].tensor);
      costs.try_emplace(parts, TilingCost(scratch, nest, point), estimate(scratch, {total}, point));
    }
    return [this, costs, whole = FamilyOf::model_at(point)](const MaskedSettings& settings) {
      const auto tiling = masked_tiling(settings);
      if (!tiling) return whole(settings);
      const auto& [parts, total] = costs.at(settings.parts);
      return parts.microseconds(*tiling) + total;
    };
  }

  LoopStep step_;
  KeyedSum sum_;
  int widest_ = 1;
  int64_t width_ = 0;  // Of the last column, where the knobs tile it.
  int most_unrolled_ = 1;
};

}  // namespace

void add_masked(const Program& program, const LoopStep& step, Families& families) {
  families.push_back(std::make_unique<MaskedFamily>(program, step));
}

}  // namespace tilewright::schedules
