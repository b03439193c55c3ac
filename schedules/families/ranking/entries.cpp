#include "schedules/families/ranking/entries.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/rankings.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;
using ir::Op;

constexpr int64_t kHalfWord = int64_t{1} << 32;

Entries::Entries(const Program& program, const std::vector<ir::Loop>& rows, const Expr& ranked)
    : descends_(ranked->op == Op::ArgMaxAt), term_type_(ranked->term()->type) {
  Bounds bounds(program);
  bounds.bind(joined(rows, {{ranked->id, ranked->extent()}}));
  last_term_ = planning::last_term(bounds, ranked);
  if (!is_float(term_type_) && bounds.of(ranked->term()).within(Interval::of_type(ElementType::I32)))
    term_type_ = ElementType::I32;
}

Expr Entries::first_of(const ir::Loop& loop, const Expr& term) const {
  return ir::reduce(descends_ ? Op::MaxOver : Op::MinOver, loop.index, loop.extent, term);
}

Entry Entries::entry(const Expr& term, const Expr& index) const {
  Expr key = term;
  if (is_float(term_type_)) {
    // Magnitudes are in the order of their bits, and the two zeros tie.
    const Expr magnitude = greatest(float_bits(ir::unary(Op::Abs, term)), ir::integer(0));
    const Expr zero = ir::real(0, term_type_);
    const Expr is_early = descends_ ? less(zero, term) : less(term, zero);
    key = choose(equals(term, term), choose(is_early, ir::integer(0) - magnitude, magnitude),
                 ir::integer(are_packed() ? -INT32_MAX : -INT64_MAX));
  } else if (descends_) {
    key = ir::integer(-1) - term;
  }
  return are_packed() ? Entry{key * kHalfWord + index} : Entry{key, index};
}

Entry Entries::padding() const { return {ir::integer(INT64_MAX), are_packed() ? nullptr : ir::integer(INT32_MAX)}; }

Expr index_of(const Entry& entry) {
  const Expr index = entry.index ? entry.index : ir::cast(ElementType::I32, entry.key % kHalfWord);
  return greatest(index, ir::integer(0));
}

Expr precedes(const Entry& a, const Entry& b) {
  if (!a.index) return less(a.key, b.key);
  return ir::binary(Op::Or, less(a.key, b.key), both(equals(a.key, b.key), less(a.index, b.index)));
}

Entry choose_entry(const Expr& condition, const Entry& a, const Entry& b) {
  return {choose(condition, a.key, b.key), a.index ? choose(condition, a.index, b.index) : nullptr};
}

}  // namespace tilewright::schedules
