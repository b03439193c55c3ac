#include "compiler/reference/ranking.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "compiler/reference/program.h"

namespace tilewright::reference {
namespace {

// A long double holds any i64.
struct Contender {
  long double value;  // Ascending. NaN is below -inf.
  double error;
  int32_t index;
  bool is_number;
};

using Limit = std::pair<bool, long double>;

Limit lowest_of(const Contender& term) { return {term.is_number, term.value - term.error}; }
Limit highest_of(const Contender& term) { return {term.is_number, term.value + term.error}; }

// False where something else changes along the slot.
bool collect_sources(const Step& step, int slot, std::set<std::pair<const Step*, int>>& seen, int& sources) {
  const auto varies = [&](const Step* part) { return std::ranges::count(part->dependencies, slot) > 0; };
  if (!varies(&step) || step.node->type == ElementType::Bool || !seen.emplace(&step, slot).second) return true;
  if (step.op == ir::Op::Index || ir::is_reduction(step.op)) return false;
  if (step.op != ir::Op::Read) {
    return std::ranges::all_of(step.operands,
                               [&](const Step* operand) { return collect_sources(*operand, slot, seen, sources); });
  }
  if (step.source->given) return ++sources == 1;
  const bool is_defined = step.source->statement && step.source->statement->kind == ir::Statement::Kind::Define;
  if (!is_defined || std::ranges::count_if(step.operands, varies) > 1) return false;
  const auto axis = std::ranges::find_if(step.operands, varies) - step.operands.begin();
  return collect_sources(*step.source->value, step.source->loop_slots[axis], seen, sources);
}

}  // namespace

std::vector<Estimate> indices_in_order(const ir::Node& ranked, const std::vector<Estimate>& terms,
                                       bool has_one_source) {
  const bool is_real = is_float(ranked.term()->type);
  std::vector<Contender> sorted;
  sorted.reserve(terms.size());
  for (const Estimate& term : terms) {
    const bool is_number = !is_real || !std::isnan(term.real);
    const long double value = !is_number ? 0 : is_real ? term.real : static_cast<long double>(term.integer);
    sorted.push_back({ranked.op == ir::Op::ArgMaxAt ? -value : value, std::isinf(value) ? 0 : term.error,
                      static_cast<int32_t>(sorted.size()), is_number});
  }
  std::ranges::sort(sorted, {}, [](const Contender& term) { return std::tie(term.is_number, term.value, term.index); });

  const bool any_open = std::ranges::any_of(terms, &Estimate::is_open);
  std::vector<Limit> lowest_from(sorted.size() + 1, {true, INFINITY});
  for (size_t place = sorted.size(); place-- > 0;)
    lowest_from[place] = std::min(lowest_from[place + 1], lowest_of(sorted[place]));

  // A cluster ends where all its terms surely precede all later ones. Within it, any order may come out.
  std::vector<Estimate> indices;
  indices.reserve(sorted.size());
  for (size_t first = 0, end = 0; first < sorted.size(); first = end) {
    Limit highest = highest_of(sorted[first]);
    while (++end < sorted.size() && (any_open || highest >= lowest_from[end]))
      highest = std::max(highest, highest_of(sorted[end]));
    const std::span cluster = std::span(sorted).subspan(first, end - first);
    const bool is_tie = !any_open && std::ranges::all_of(cluster, [&](const Contender& term) {
      return term.value == cluster[0].value && term.error == cluster[0].error && (term.error == 0 || has_one_source);
    });
    const auto [low, high] = std::ranges::minmax(cluster, {}, &Contender::index);
    for (const Contender& term : cluster)
      indices.push_back(
          integer_estimate(term.index, is_tie ? 0 : std::max(term.index - low.index, high.index - term.index)));
  }
  return indices;
}

bool has_one_source(const Step& term, int slot) {
  std::set<std::pair<const Step*, int>> seen;
  int sources = 0;
  return collect_sources(term, slot, seen, sources);
}

}  // namespace tilewright::reference
