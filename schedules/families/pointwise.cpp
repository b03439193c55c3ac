// Statements without reductions, gathers included: vectors along the output's last axis.
#include <algorithm>
#include <set>
#include <utility>

#include "compiler/planning/algebra.h"
#include "schedules/families/families.h"
#include "schedules/families/tiled_family.h"
#include "schedules/tiling/joined_rows.h"

namespace tilewright::schedules {

namespace {

// A tile spans the last two rows, so the row along which a transposed tensor is contiguous goes last but one.
planning::Nest with_transposes_in_tile(const planning::Program& program, planning::Nest nest) {
  if (nest.rows.size() < 3) return nest;
  const auto last = nest.rows.end() - 1;
  for (const ir::Expr& access : planning::accesses_of(program, nest)) {
    const auto along = std::find_if(nest.rows.begin(), last,
                                    [&](const ir::Loop& row) { return is_contiguous(program, access, row.index); });
    if (along == last || !ir::uses_index(access, last->index)) continue;
    std::rotate(along, along + 1, last);
    break;
  }
  return nest;
}

bool reads_a_tensor_twice(const planning::Nest& nest) {
  std::set<int> tensors;
  return std::ranges::any_of(planning::nodes_of(nest, planning::is_read),
                             [&](const ir::Expr& read) { return !tensors.insert(read->id).second; });
}

class PointwiseFamily : public TiledFamily {
 public:
  PointwiseFamily(const planning::Program& program, const planning::Nest& nest, bool has_odd_rows)
      : TiledFamily("pointwise", program, with_transposes_in_tile(program, nest), false), has_odd_rows_(has_odd_rows) {
    if (program.target.capability >= 90 && program.dense) knobs_.push_back({"warm", &Tiling::warm, {1, 0}, {}, true});
  }

 private:
  Model model_at(const SizePoint& point) const override {
    // The tiling's model takes every vector to be aligned.
    constexpr double kSlowdownOfOddRows = 1.6;
    // Hints that repeat each other cost a long kernel more than its early start gains.
    constexpr double kLongMicroseconds = 50;
    constexpr double kSlowdownOfRepeatedHints = 1.1;
    return [factor = has_odd_rows_ ? kSlowdownOfOddRows : 1, repeats = reads_a_tensor_twice(nest_),
            model = TiledFamily::model_at(point)](const Tiling& tiling) {
      const double time = factor * model(tiling);
      return tiling.warm != 0 && repeats && time > kLongMicroseconds ? kSlowdownOfRepeatedHints * time : time;
    };
  }

  bool has_odd_rows_;
};

// The same, with vectors that run on across the ends of odd rows.
class FlatFamily : public FamilyOf<Tiling> {
 public:
  FlatFamily(const planning::Program& program, planning::Nest nest, const RowJoin& join)
      : FamilyOf("flat", program),
        nest_(std::move(nest)),
        join_(join),
        with_views_(program),
        joined_(with_rows_joined(with_views_, nest_, join)),
        rules_(with_views_, joined_) {
    knobs_ = rules_.knobs(false);
  }

 private:
  const char* object_to(const Tiling& tiling) const override {
    // Each load of such a row branches for its end, and then waits.
    const bool ends_within_vector = planning::constant_of(joined_.rows.back().extent).value_or(0) % tiling.vector != 0;
    return ends_within_vector && tiling.unroll > 1 ? "the row ends within a vector" : rules_.objection(tiling);
  }

  Model model_at(const SizePoint& point) const override {
    // The tiling's model counts no arithmetic on indices.
    constexpr double kCostOfFindingPlaces = 0.5;
    return [places = join_.gathers ? kCostOfFindingPlaces : 0, cost = TilingCost(with_views_, joined_, point)](
               const Tiling& tiling) { return cost.microseconds(tiling) * (1 + places / tiling.unroll); };
  }

  Launches launches(const Tiling& tiling, planning::Program& program) const override {
    return {TiledNest{with_rows_joined(program, nest_, join_), tiling}};
  }

  planning::Nest nest_;
  RowJoin join_;
  planning::Program with_views_;
  planning::Nest joined_;
  TilingRules rules_;
};

}  // namespace

void add_pointwise(const planning::Program& program, const planning::Nest& nest, Families& families) {
  if (!shareable_loops(program, nest).empty()) return;
  const std::optional<RowJoin> join = rows_to_join(program, nest);
  families.push_back(std::make_unique<PointwiseFamily>(program, nest, join.has_value()));
  if (join) families.push_back(std::make_unique<FlatFamily>(program, nest, *join));
}

}  // namespace tilewright::schedules
