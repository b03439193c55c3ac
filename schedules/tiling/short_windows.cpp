#include "schedules/tiling/short_windows.h"

#include <algorithm>

#include "compiler/planning/algebra.h"

namespace tilewright::schedules {
namespace {

constexpr int64_t kMostWindowTerms = 128;

bool is_any_reduction(const ir::Expr& expr) { return ir::is_reduction(expr->op); }

}  // namespace

int window_terms(const ir::Expr& reduction) {
  const std::vector<ir::Expr> inner = outermost(reduction->term(), is_any_reduction);
  const int64_t length = std::clamp<int64_t>(planning::constant_of(reduction->extent()).value_or(0), 0, INT32_MAX);
  const int64_t terms = length * (inner.empty() ? 1 : inner.size() == 1 ? window_terms(inner[0]) : 0);
  return terms <= kMostWindowTerms ? static_cast<int>(terms) : 0;
}

int window_terms(const planning::Program& program, const planning::Nest& nest) {
  if (program.target.is_host() || nest.phases.size() != 1 || !nest.phases[0].spread.empty() || has_serial_loops(nest))
    return 0;
  int most = 0;
  bool is_nested = false;
  for (const ir::Expr& reduction : row_reductions(program, nest)) {
    if (window_terms(reduction) == 0) return 0;
    most = std::max(most, window_terms(reduction));
    is_nested = is_nested || has_reduction(reduction->term());
  }
  return is_nested ? most : 0;
}

}  // namespace tilewright::schedules
