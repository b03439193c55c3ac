// Many gathers from one slab of a tensor, such as a row or a plane. The L1 cache looks up a warp's scattered addresses
// almost one by one, so a block first copies its slab to shared memory, whose banks serve them together.
#include "schedules/families/staged_gather.h"

#include <algorithm>

#include "compiler/ir/narrow_floats.h"
#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/merge_axes.h"
#include "schedules/tiling/tiling_cost.h"
#include "schedules/tiling/tiling_rules.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A smaller slab is a few lines of the cache.
constexpr double kSmallestSlabBytes = 1024;
constexpr double kLargestSlabBytes = 96 * 1024;
// Copying a slab pays if there is a gather for so many of its elements.
constexpr double kMostElementsForGather = 4;
// With more, too few threads fit a multiprocessor.
constexpr double kMostSlabBytesForThread = 128;
constexpr double kFewestStagedResults = 1 << 14;
// With more at a time, the largest block has a multiprocessor to itself, and nothing runs while it copies its slab.
constexpr int kMostResultsInFewRegisters = 4;
constexpr double kSlowdownOfLoneBlock = 1.3;

// `tensor[position…, …]`, which the nest's first `rows` decide.
struct Slab {
  int tensor = 0;
  std::vector<Expr> position;
  std::vector<Expr> shape;
  size_t rows = 0;
  double bytes = 0;

  bool holds(const Expr& expr) const {
    return is_read_of(expr, tensor) && std::equal(position.begin(), position.end(), expr->operands.begin(), ir::equal);
  }
};

std::optional<Slab> slab_around(const Program& program, const Nest& nest, const Expr& read) {
  const ir::Tensor& tensor = program.tensor(read->id);
  const auto is_scattered = [&](const Expr& at) { return has_read(at) && ir::uses_index(at, nest.rows.back().index); };
  const auto first = std::ranges::find_if(read->operands, is_scattered);
  if (first == read->operands.end() || !is_scattered(read->operands.back()) || is_packed(tensor.type) ||
      is_narrow_float(tensor.type) || writes(program, nest, read->id)) {
    return std::nullopt;
  }
  Slab slab{read->id,
            {read->operands.begin(), first},
            {tensor.shape.begin() + (first - read->operands.begin()), tensor.shape.end()}};
  for (size_t row = 0; row < nest.rows.size(); ++row) {
    const auto uses_row = [&](const Expr& at) { return ir::uses_index(at, nest.rows[row].index); };
    if (std::ranges::any_of(slab.position, uses_row)) slab.rows = row + 1;
  }
  Bounds bounds(program);
  const double elements = bounds.most(slab.shape);
  const double gathers = bounds.most(ir::extents_of({nest.rows.begin() + slab.rows, nest.rows.end()})) *
                         static_cast<double>(nodes_of(nest, [&](const Expr& expr) { return slab.holds(expr); }).size());
  slab.bytes = elements * unit_bytes(tensor.type);
  const bool pays = slab.rows > 0 && slab.rows < nest.rows.size() && slab.bytes >= kSmallestSlabBytes &&
                    slab.bytes <= kLargestSlabBytes && gathers * kMostElementsForGather >= elements;
  return pays ? std::optional(slab) : std::nullopt;
}

Nest through_shared_memory(Program& program, Nest nest, const Slab& slab) {
  const int copy = program.add_temporary("slab", program.tensor(slab.tensor).type, slab.shape, Place::Shared);
  transform(nest, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      if (!slab.holds(expr)) return expr;
      return program.read(copy, {expr->operands.begin() + std::ssize(slab.position), expr->operands.end()});
    });
  });
  const std::vector<ir::Loop> axes = program.loops_over(slab.shape);
  const Store fill{copy, indices_of(axes), program.read(slab.tensor, joined(slab.position, indices_of(axes)))};
  nest.phases[0].spread.assign(nest.rows.begin() + slab.rows, nest.rows.end());
  nest.phases.insert(nest.phases.begin(), {.spread = axes, .stores = {fill}});
  nest.rows.resize(slab.rows);
  merge_loops(program, nest);
  return nest;
}

class StagedGatherFamily : public FamilyOf<Tiling> {
 public:
  StagedGatherFamily(const Program& program, Nest nest, Slab slab)
      : FamilyOf("staged", program),
        nest_(std::move(nest)),
        slab_(std::move(slab)),
        with_copy_(program),
        staged_(through_shared_memory(with_copy_, nest_, slab_)),
        rules_(with_copy_, staged_) {
    knobs_ = {{"vector", &Tiling::vector, {1, 2, 4, 8}},
              {"threads", &Tiling::threads, {64, 128, 256, 512, 1024}},
              {"depth", &Tiling::depth, {1, 2, 4}, {}, true}};
    defaults_.along = 1;
  }

 private:
  static Tiling in_one_group(Tiling tiling) {
    tiling.lanes = tiling.threads;
    return tiling;
  }

  const char* object_to(const Tiling& tiling) const override {
    if (slab_.bytes > kMostSlabBytesForThread * tiling.threads) return "the slab needs more threads";
    return rules_.objection(in_one_group(tiling));
  }

  Model model_at(const SizePoint& point) const override {
    return [cost = TilingCost(with_copy_, staged_, point)](const Tiling& tiling) {
      const bool is_alone = tiling.threads == 1024 && tiling.vector * tiling.depth > kMostResultsInFewRegisters;
      return cost.microseconds(in_one_group(tiling)) * (is_alone ? kSlowdownOfLoneBlock : 1);
    };
  }

  Launches launches(const Tiling& tiling, Program& program) const override {
    return {TiledNest{through_shared_memory(program, nest_, slab_), in_one_group(tiling)}};
  }

  Nest nest_;
  Slab slab_;
  Program with_copy_;
  Nest staged_;
  TilingRules rules_;
};

}  // namespace

void add_staged_gather(const Program& program, const Nest& nest, Families& families) {
  const std::vector<Expr> extents = extents_of(nest.rows);
  if (program.target.is_host() || !program.dense || nest.rows.size() < 2 || nest.phases.size() != 1 ||
      !nest.phases[0].serial.empty() || !nest.phases[0].spread.empty() ||
      std::ranges::any_of(expressions_of(nest), ir::has_reduction) || !std::ranges::all_of(extents, ir::is_size_expr) ||
      Bounds(program).most(extents) < kFewestStagedResults) {
    return;
  }
  for (const Expr& read : nodes_of(nest, is_read)) {
    if (auto slab = slab_around(program, nest, read)) {
      auto family = std::make_unique<StagedGatherFamily>(program, nest, std::move(*slab));
      if (!family->legal_settings().empty()) families.push_back(std::move(family));
      return;
    }
  }
}

}  // namespace tilewright::schedules
