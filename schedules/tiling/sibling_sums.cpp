#include "schedules/tiling/sibling_sums.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "schedules/tiling/short_windows.h"
#include "schedules/tiling/vectors.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// Each has a vector of accumulators.
constexpr size_t kMostSiblings = 4;

// The reads that give each term an element of its own. Empty unless the reduction is a plain sum.
std::vector<Expr> own_elements(const Program& program, const Nest& nest, const Expr& sum) {
  if (sum->op != ir::Op::Sum || sum->type != ElementType::F32 || has_reduction(sum->extent())) return {};
  std::vector<Expr> elements;
  for (const Expr& part :
       outermost(sum->term(), [](const Expr& expr) { return is_read(expr) || ir::is_reduction(expr->op); })) {
    if (is_row_reduction(program, nest, part)) continue;
    if (has_reduction(part)) return {};
    if (ir::uses_index(part, sum->id) && loops_used(part, nest.rows).size() == nest.rows.size())
      elements.push_back(without_index(part, sum->id));
  }
  return elements;
}

}  // namespace

std::vector<Siblings> sibling_sums(const Program& program, const Nest& nest) {
  const std::vector<Expr> reductions = row_reductions(program, nest);
  std::vector<Siblings> groups;
  if (reductions.size() < 2 || program.target.is_host() || has_shared_tensors(program, nest) ||
      window_terms(program, nest) > 0) {
    for (const Expr& reduction : reductions) groups.push_back({reduction});
    return groups;
  }
  const Vectors vectors(program, nest);
  std::vector<ir::ExprSet> walked;  // By group.
  for (const Expr& sum : reductions) {
    const std::vector<Expr> elements = own_elements(program, nest, sum);
    const auto fits = [&](size_t group) {
      const Expr& first = groups[group][0];
      return groups[group].size() < kMostSiblings && first->reduction_depth == sum->reduction_depth &&
             same_value(first->extent(), sum->extent()) && vectors.widest(first->id) == vectors.widest(sum->id) &&
             std::ranges::any_of(elements, [&](const Expr& element) { return walked[group].contains(element); });
    };
    size_t group = 0;
    while (group < groups.size() && !fits(group)) ++group;
    groups.resize(std::max(groups.size(), group + 1));
    walked.resize(groups.size());
    groups[group].push_back(sum);
    walked[group].insert(elements.begin(), elements.end());
  }
  return groups;
}

Siblings siblings_of(const Expr& reduction, const std::vector<Siblings>& groups) {
  for (const Siblings& group : groups) {
    if (std::ranges::any_of(group, [&](const Expr& sum) { return ir::equal(sum, reduction); })) return group;
  }
  return {reduction};
}

std::vector<Expr> terms_of(const Siblings& siblings) {
  std::vector<Expr> terms = {siblings[0]->term()};
  for (size_t i = 1; i < siblings.size(); ++i)
    terms.push_back(ir::substitute(siblings[i]->term(), {{siblings[i]->id, ir::index(siblings[0]->id)}}));
  return terms;
}

}  // namespace tilewright::schedules
