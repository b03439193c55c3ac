#include "schedules/families/split_reductions.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/planning/algebra.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;
using Replacements = ir::ExprMap<Expr>;

// Parts start at multiples of this, so that vectors along the reduction stay aligned.
constexpr int kVectorGrain = 32;

void replace(Nest& nest, const Replacements& replacements) {
  transform(nest, [&](const Expr& root) {
    return replace_outermost(
        root, [&](const Expr& expr) { return replacements.contains(expr) ? replacements.at(expr) : nullptr; });
  });
}

class Splitter {
 public:
  Splitter(Program& program, const std::vector<ir::Loop>& rows, int parts, bool part_is_last)
      : program_(program), rows_(rows), part_(program.add_loop(ir::integer(parts))), part_is_last_(part_is_last) {
    partial_ = {with_part(rows, part_), {{}}};
  }

  // What stands for the reduction once `partial()` has run.
  Expr split(const Expr& reduction) {
    const int grain = part_is_last_ ? kVectorGrain : 1;
    const Expr length = ceil_div(reduction->extent(), part_.extent->integer * grain) * grain;
    const Expr first = ir::index(part_.index) * length;
    const ir::Loop within = program_.add_loop(least(length, reduction->extent() - first));
    const Expr term = ir::substitute(reduction->term(), {{reduction->id, first + ir::index(within.index)}});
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

  const Nest& partial() const { return partial_; }

 private:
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

}  // namespace

std::vector<SplitNest> split_reductions(Program& program, Nest nest, int parts, bool part_is_last) {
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
      if (ir::any_node(reduction, comes_first)) continue;
      const int tensor = program.add_temporary("reduced", reduction->type, extents_of(nest.rows));
      combined[reduction] = splitter.split(reduction);
      stored[reduction] = program.read(tensor, indices_of(nest.rows));
      combination.phases[0].stores.push_back({tensor, indices_of(nest.rows), combined[reduction]});
    }
    launches.push_back({splitter.partial(), true});
    if (combined.size() == waiting.size() && nest.phases.size() == 1 && nest.phases[0].spread.empty()) {
      replace(nest, combined);
      break;
    }
    launches.push_back({combination, false});
    replace(nest, stored);
  }
  for (const Phase& phase : nest.phases) launches.push_back({as_own_nest(nest.rows, phase), false});
  return launches;
}

}  // namespace tilewright::schedules
