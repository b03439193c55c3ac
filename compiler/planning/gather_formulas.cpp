#include "compiler/planning/gather_formulas.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/formulas.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/nest.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/sequential_loop.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

constexpr int64_t kMostTabulatedTurns = 1 << 20;
constexpr size_t kMostBandsOfAxis = 4;
constexpr size_t kMostBandedSums = 27;
// Of the terms that the sums may visit, for each turn of the scatter and each element of its target.
constexpr double kMostBandedWork = 12;

// A position on one axis: a formula of one loop's index, plus perhaps that of a box which starts there.
struct Placement {
  ir::Loop loop;
  Expr start;
  std::optional<ir::Loop> box;
};

std::optional<Placement> placement_of(const Expr& position, const std::vector<ir::Loop>& loops) {
  const std::vector<ir::Loop> used = loops_used(position, loops);
  if (used.empty() || used.size() > 2 || used.size() != position->free_indices.size()) return {};
  if (used.size() == 1) return Placement{used[0], position, {}};
  const auto is_of_first = [&](int index) { return index == used[0].index; };
  if (slope(position, used[1].index) != 1 || !std::ranges::all_of(used[1].extent->free_indices, is_of_first)) return {};
  return Placement{used[0], ir::substitute(position, {{used[1].index, ir::integer(0)}}), used[1]};
}

// One turn, and the first and last element that it may reach.
struct Reach {
  int64_t turn;
  int64_t first;
  int64_t last;
};

// The turns from `begin` to `end` that reach element p are among `width` from `p * step / divisor + shift` on.
struct Band {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t step = 0;
  int64_t divisor = 1;
  int64_t shift = 0;
  int64_t width = 0;
  bool is_exact = false;  // All of those do reach it.
};

// Without the turns that fall outside the axis.
std::optional<std::vector<Reach>> reaches_of(const Placement& placement, int64_t turns, int64_t length) {
  IndexFormula first(placement.start);
  IndexFormula count(placement.box ? placement.box->extent : ir::integer(1));
  std::vector<Reach> reaches;
  for (int64_t turn = 0; turn < turns; ++turn) {
    const auto value = static_cast<double>(turn);
    const std::function of_leaf = [&](const Expr& leaf) {
      return leaf->op == ir::Op::Index ? RealInterval{value, value} : RealInterval{-INFINITY, INFINITY};
    };
    const std::optional<RealInterval> start = first.interval(of_leaf);
    const std::optional<RealInterval> size = count.interval(of_leaf);
    if (!start || !size) return {};
    const Reach reach{turn, static_cast<int64_t>(start->low),
                      static_cast<int64_t>(start->high + std::max(size->high - 1, 0.0))};
    if (reach.last >= 0 && reach.first < length) reaches.push_back(reach);
  }
  return reaches;
}

// Turns for each element, by least squares. Those that a clamp heaps on the first and the last would mislead.
double turns_per_element(std::span<const Reach> run) {
  std::vector<Reach> inner;
  std::ranges::copy_if(run, std::back_inserter(inner), [&](const Reach& reach) {
    return reach.first != run.front().first && reach.first != run.back().first;
  });
  if (!inner.empty() && inner.front().first != inner.back().first) run = inner;
  double mean = 0;
  for (const Reach& reach : run) mean += static_cast<double>(reach.first) / static_cast<double>(run.size());
  double products = 0;
  double squares = 0;
  for (const Reach& reach : run) {
    const double distance = static_cast<double>(reach.first) - mean;
    products += distance * static_cast<double>(reach.turn - run.front().turn);
    squares += distance * distance;
  }
  return run.front().first == run.back().first ? 0 : products / squares;
}

Band band_with(std::span<const Reach> run, double slope, int64_t divisor, int64_t length) {
  Band band{run.front().turn, run.back().turn + 1, std::llround(slope * static_cast<double>(divisor)), divisor};
  const auto start = [&](int64_t element) { return plan::floor_div(element * band.step, divisor); };
  int64_t highest = INT64_MIN;
  band.shift = INT64_MAX;
  for (const Reach& reach : run) {
    for (int64_t element : {reach.first, reach.last}) {
      band.shift = std::min(band.shift, reach.turn - start(element));
      highest = std::max(highest, reach.turn - start(element));
    }
  }
  band.width = highest - band.shift + 1;
  int64_t visited = 0;
  for (int64_t element = 0; element < length; ++element) {
    const int64_t first = start(element) + band.shift;
    visited += std::max<int64_t>(std::min(first + band.width, band.end) - std::max(first, band.begin), 0);
  }
  band.is_exact =
      visited == std::ssize(run) && std::ranges::all_of(run, [](const Reach& one) { return one.first == one.last; });
  return band;
}

// One for each stretch of turns in which the position only rises or only falls.
std::optional<std::vector<Band>> bands_of(const Placement& placement, const Expr& axis_length) {
  const int64_t turns = constant_of(placement.loop.extent).value_or(0);
  const int64_t length = constant_of(axis_length).value_or(0);
  if (std::min(turns, length) < 1 || std::max(turns, length) > kMostTabulatedTurns) return {};
  const auto reaches = reaches_of(placement, turns, length);
  if (!reaches) return {};
  std::vector<Band> bands;
  for (auto begin = reaches->begin(), end = begin; begin != reaches->end(); begin = end) {
    if (bands.size() == kMostBandsOfAxis) return {};
    end = std::max(std::ranges::is_sorted_until(begin, reaches->end(), std::less(), &Reach::first),
                   std::ranges::is_sorted_until(begin, reaches->end(), std::greater(), &Reach::first));
    const double slope = turns_per_element({begin, end});
    const Band whole = band_with({begin, end}, slope, 1, length);
    const Band fine = band_with({begin, end}, slope, static_cast<int64_t>(std::bit_ceil<uint64_t>(length)), length);
    // A whole step keeps the reads of neighbouring elements evenly apart.
    bands.push_back(whole.width <= fine.width + fine.width / 4 ? whole : fine);
  }
  return bands;
}

GuardedSum within_band(Program& program, GuardedSum sum, const Placement& placement, const Expr& element,
                       const Band& band) {
  const auto& [loop, start, box] = placement;
  const ir::Loop within = program.add_loop(ir::integer(band.width));
  sum.loops.insert(std::ranges::find(sum.loops, loop.index, &ir::Loop::index), within);
  const Expr turn = ir::index(loop.index);
  sum.guards = joined(sum.guards, masks_of(in_range({turn - band.begin}, {ir::integer(band.end - band.begin)})));
  if (box) {
    sum.guards = joined(sum.guards, masks_of(in_range({element - start}, {box->extent})));
    sum.replace(box->index, element - start);
  } else if (!band.is_exact) {
    sum.guards.push_back(equals(start, element));
  }
  sum.replace(loop.index, element * band.step / band.divisor + band.shift + ir::index(within.index));
  return sum;
}

// What the scatter adds to the target's element at `element`.
Expr gathered(Program& program, const ir::Statement& scatter, const std::vector<ir::Loop>& element) {
  std::vector<GuardedSum> sums = {{.loops = scatter.loops, .term = scatter.value}};
  for (size_t axis = 0; axis < element.size(); ++axis) {
    const Expr& position = scatter.indices[axis];
    const Expr own = ir::index(element[axis].index);
    const auto placement = sums.empty() ? std::nullopt : placement_of(position, sums[0].loops);
    if (!placement) return nullptr;
    const ir::Loop& loop = placement->loop;
    if (position->op == ir::Op::Index && same_value(loop.extent, element[axis].extent)) {
      for (GuardedSum& sum : sums) sum.replace(loop.index, own);
      continue;
    }
    const auto bands = bands_of(*placement, element[axis].extent);
    if (!bands || bands->size() * sums.size() > kMostBandedSums) return nullptr;
    for (const GuardedSum& sum : std::exchange(sums, {})) {
      for (const Band& band : *bands) sums.push_back(within_band(program, sum, *placement, own, band));
    }
  }
  Bounds bounds = bounds_in(program, scatter);
  bounds.bind(element);
  const double elements = bounds.most(extents_of(element));
  double terms = 0;
  Expr total;
  for (GuardedSum& sum : sums) {
    if (!std::ranges::all_of(extents_of(sum.loops), ir::is_size_expr)) return nullptr;
    sum.simplify(bounds);
    terms += elements * bounds.most(extents_of(sum.loops));
    total = total ? total + sum.expr() : sum.expr();
  }
  return terms <= kMostBandedWork * (bounds.most(extents_of(scatter.loops)) + elements) ? total : nullptr;
}

bool zeroes(const ir::Statement& statement, int tensor) {
  return statement.kind == ir::Statement::Kind::Define && statement.target == tensor && is_number(statement.value, 0);
}

}  // namespace

bool gather_formulas(Program& program, ir::Statements& statements) {
  bool has_found = false;
  bool follows_gather = false;
  for (size_t i = 0; i < statements.size(); ++i) {
    const ir::Statement scatter = statements[i];
    const bool may_join = std::exchange(follows_gather, false) && statements[i - 1].target == scatter.target;
    if (scatter.kind != ir::Statement::Kind::Accumulate || !is_reorderable_sum(program, scatter) ||
        std::ranges::any_of(scatter.indices, has_read) || std::ranges::any_of(extents_of(scatter.loops), has_read)) {
      continue;
    }
    const auto element = may_join ? statements[i - 1].loops : program.loops_over(program.tensor(scatter.target).shape);
    const Expr added = gathered(program, scatter, element);
    if (!added) continue;
    has_found = follows_gather = true;
    // The scatters of one resizing read the same values, so they share a launch.
    if (may_join && is_float(added->type) && added->type == statements[i - 1].value->type &&
        node_count(statements[i - 1].value) + node_count(added) <= kMaxFusedNodes) {
      statements[i - 1].value = statements[i - 1].value + added;
      statements.erase(statements.begin() + i--);
    } else {
      const Expr before = program.read(scatter.target, indices_of(element));
      const bool is_zero =
          starts_at_zero(program, statements, i) || (i > 0 && zeroes(statements[i - 1], scatter.target));
      statements[i] = program.define(scatter.target, element, is_zero ? added : before + added);
    }
  }
  return has_found;
}

}  // namespace tilewright::planning
