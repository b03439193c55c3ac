#include "schedules/families/split_reductions.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/planning/algebra.h"
#include "compiler/planning/finished_statistics.h"
#include "compiler/planning/local_sums.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;
using Replacements = ir::ExprMap<Expr>;

// Parts start at multiples of this, so that vectors along the reduction stay aligned.
constexpr int kVectorGrain = 32;

Expr replaced(const Expr& root, const Replacements& replacements) {
  return replace_outermost(
      root, [&](const Expr& expr) { return replacements.contains(expr) ? replacements.at(expr) : nullptr; });
}

void replace(Nest& nest, const Replacements& replacements) {
  transform(nest, [&](const Expr& root) { return replaced(root, replacements); });
}

class Splitter {
 public:
  Splitter(Program& program, const std::vector<ir::Loop>& rows, int parts, bool part_is_last)
      : program_(program), rows_(rows), part_(program.add_loop(ir::integer(parts))), part_is_last_(part_is_last) {
    partial_ = {with_part(rows, part_), {{}}};
  }

  // What stands for the reduction once `partial()` has run.
  Expr split(const Expr& reduction) {
    const auto [first, within] = stretch_of(reduction);
    const Expr term = in_stretch(reduction, reduction->term());
    const ir::Loop over = program_.add_loop(part_.extent);
    if (!ir::is_arg_reduction(reduction->op)) {
      const int results = store(like(reduction, within, term));
      return like(reduction, over, of_part(results, ir::index(over.index)));
    }
    const Op extreme = reduction->op == Op::ArgMax ? Op::MaxOver : Op::MinOver;
    const int values = store(ir::reduce(extreme, within.index, within.extent, term));
    const ir::Loop again = program_.add_loop(within.extent);
    const int places =
        store(first + like(reduction, again, ir::substitute(term, {{within.index, ir::index(again.index)}})));
    return of_part(places, like(reduction, over, of_part(values, ir::index(over.index))));
  }

  // Likewise for a sum that uses totals which are split here too; these stay in the result. Null where it cannot be.
  Expr split_online(const Expr& sum, const ir::Predicate& is_total) {
    const ir::Loop within = stretch_of(sum).within;
    const ir::Loop over = program_.add_loop(part_.extent);
    const auto of_its_part = [&](const Expr& value) { return of_part(store(value), ir::index(over.index)); };
    const Expr count = ir::cast(sum->type, greatest(within.extent, ir::integer(0)));
    const Expr its_count = ir::substitute(count, {{part_.index, ir::index(over.index)}});
    const Expr one = ir::number(1, sum->type);
    const auto shares = local_sums(sum, is_total, [&](const Expr& total) -> LocalCentre {
      const Expr local = like(total, stretch_of(total).within, in_stretch(total, total->term()));
      if (total->op != Op::Sum) return {local, of_its_part(local)};
      return {local / greatest(count, one), of_its_part(local) / greatest(its_count, one)};
    });
    if (!shares) return nullptr;
    Expr total = ir::number(0, sum->type);
    for (const auto& [weight, term] : *shares)
      total = total + weight * (is_number(term, 1) ? its_count : of_its_part(like(sum, within, in_stretch(sum, term))));
    return like(sum, over, total);
  }

  const Nest& partial() const { return partial_; }

  // The rows and parts in reverse, so that the next pass starts with what is still in the cache.
  Nest partial_from_the_end() const {
    Nest nest = partial_;
    std::map<int, Expr> mirrored;
    for (size_t i = 0; i + (part_is_last_ ? 0 : 1) < nest.rows.size(); ++i)
      mirrored[nest.rows[i].index] = nest.rows[i].extent - 1 - ir::index(nest.rows[i].index);
    transform(nest, [&](const Expr& root) { return ir::substitute(root, mirrored); });
    return nest;
  }

 private:
  // A part's share of a reduction's terms.
  struct Stretch {
    Expr first;
    ir::Loop within;
  };

  const Stretch& stretch_of(const Expr& reduction) {
    if (!stretches_.contains(reduction)) {
      const int grain = part_is_last_ ? kVectorGrain : 1;
      const Expr length = ceil_div(reduction->extent(), part_.extent->integer * grain) * grain;
      const Expr first = ir::index(part_.index) * length;
      stretches_[reduction] = {first, program_.add_loop(least(length, reduction->extent() - first))};
    }
    return stretches_.at(reduction);
  }

  Expr in_stretch(const Expr& reduction, const Expr& term) {
    const auto& [first, within] = stretch_of(reduction);
    return ir::substitute(term, {{reduction->id, first + ir::index(within.index)}});
  }

  template <typename T>
  std::vector<T> with_part(const std::vector<T>& list, const T& part) const {
    return part_is_last_ ? joined(list, {part}) : joined({part}, list);
  }

  static Expr like(const Expr& reduction, const ir::Loop& loop, const Expr& term) {
    ir::Node node = *reduction;
    node.id = loop.index;
    node.operands = {loop.extent, term};
    return ir::make(node);
  }

  int store(const Expr& value) {
    for (const Store& earlier : partial_.phases[0].stores) {
      if (ir::equal(earlier.value, value)) return earlier.tensor;
    }
    const int tensor = program_.add_temporary("partial", value->type, extents_of(partial_.rows));
    partial_.phases[0].stores.push_back({tensor, indices_of(partial_.rows), value});
    return tensor;
  }

  Expr of_part(int tensor, const Expr& part) const { return program_.read(tensor, with_part(indices_of(rows_), part)); }

  Program& program_;
  std::vector<ir::Loop> rows_;
  ir::Loop part_;
  bool part_is_last_;
  Nest partial_;
  ir::ExprMap<Stretch> stretches_;
};

// Threads run along the last row, so that is the one along which the result lies in memory.
Nest as_own_nest(const std::vector<ir::Loop>& rows, const Phase& phase) {
  Nest nest{joined(rows, phase.spread), {{.stores = phase.stores}}};
  const std::vector<Expr>& place = phase.stores[0].indices;
  const auto along = std::ranges::find_if(
      nest.rows, [&](const ir::Loop& row) { return !place.empty() && is_index(place.back(), row.index); });
  if (along != nest.rows.end()) std::rotate(along, along + 1, nest.rows.end());
  return nest;
}

// Moves the divisions and roots of a row's totals from each of its results to the launch that combines the totals.
void finish_totals(Program& program, Nest& combination, Nest& results) {
  Replacements totals;
  for (const Store& store : combination.phases[0].stores)
    totals[program.read(store.tensor, store.indices)] = store.value;
  const auto is_slow_for_row = [&](const Expr& expr) {
    return is_float(expr->type) && loops_used(expr, results.rows).size() == expr->free_indices.size() &&
           has_read(expr) && is_slow_to_repeat(expr) &&
           !ir::any_node(expr, [&](const Expr& node) { return is_read(node) && writes(program, results, node->id); });
  };
  Replacements finished;
  for (const Phase& phase : results.phases) {
    for (const Expr& root : phase.spread.empty() ? std::vector<Expr>() : expressions_of(phase)) {
      for (const Expr& value : outermost(root, is_slow_for_row)) {
        if (finished.contains(value) || value->free_indices.size() < results.rows.size()) continue;
        const int tensor = program.add_temporary("finished", value->type, extents_of(results.rows));
        combination.phases[0].stores.push_back({tensor, indices_of(results.rows), replaced(value, totals)});
        finished[value] = program.read(tensor, indices_of(results.rows));
      }
    }
  }
  replace(results, finished);
}

}  // namespace

std::vector<SplitNest> split_reductions(Program& program, Nest nest, int parts, bool part_is_last, bool is_online) {
  std::vector<SplitNest> launches;
  for (auto waiting = row_reductions(program, nest); !waiting.empty(); waiting = row_reductions(program, nest)) {
    Splitter splitter(program, nest.rows, parts, part_is_last);
    Replacements combined;
    Replacements stored;
    Nest combination{nest.rows, {{}}};
    for (const Expr& reduction : waiting) {
      const auto comes_first = [&](const Expr& inner) {
        return inner != reduction && is_row_reduction(program, nest, inner);
      };
      const auto is_later = [&](const Expr& inner) { return comes_first(inner) && !combined.contains(inner); };
      const bool is_first = !ir::any_node(reduction, comes_first);
      if (!is_first && (!is_online || ir::any_node(reduction, is_later))) continue;
      const Expr split = is_first ? splitter.split(reduction) : splitter.split_online(reduction, comes_first);
      if (!split) continue;
      const int tensor = program.add_temporary("reduced", reduction->type, extents_of(nest.rows));
      combined[reduction] = is_first ? split : replaced(split, combined);
      stored[reduction] = program.read(tensor, indices_of(nest.rows));
      combination.phases[0].stores.push_back({tensor, indices_of(nest.rows), combined[reduction]});
    }
    launches.push_back({is_online ? splitter.partial_from_the_end() : splitter.partial(), true});
    if (combined.size() == waiting.size() && nest.phases.size() == 1 && nest.phases[0].spread.empty()) {
      replace(nest, combined);
      break;
    }
    launches.push_back({combination, false});
    replace(nest, stored);
    if (combined.size() == waiting.size() && !program.target.is_host())
      finish_totals(program, launches.back().nest, nest);
  }
  for (const Phase& phase : nest.phases) launches.push_back({as_own_nest(nest.rows, phase), false});
  return launches;
}

}  // namespace tilewright::schedules
