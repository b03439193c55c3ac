#include "schedules/families/ranking/entries.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/rankings.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;
using ir::Op;

constexpr int64_t kHalfWord = int64_t{1} << 32;
// A short entry has 17 bits for its term, and the rest for indices, which may run on to twice the row's length.
constexpr int64_t kShortIndices = 1 << 15;
constexpr int64_t kShortKeyOfNaN = -0xFFFF;

namespace {

// Of the bits of a magnitude in f32, the 16 in which two values of that type can differ.
Expr short_magnitude(const Expr& bits, ElementType type) {
  if (type == ElementType::BF16) return bits / (1 << 16);
  // The biased exponents just below the least f16, and just above the greatest.
  constexpr int64_t kLowest = 102 << 10;
  constexpr int64_t kHighest = 143 << 10;
  return least(greatest(bits / (1 << 13), ir::integer(kLowest)), ir::integer(kHighest)) - kLowest;
}

}  // namespace

Entries::Entries(const Program& program, const std::vector<ir::Loop>& rows, const Expr& ranked, bool may_narrow)
    : descends_(ranked->op == Op::ArgMaxAt), term_type_(ranked->term()->type) {
  Bounds bounds(program);
  bounds.bind(joined(rows, {{ranked->id, ranked->extent()}}));
  last_term_ = planning::last_term(bounds, ranked);
  if (!is_float(term_type_) && bounds.of(ranked->term()).within(Interval::of_type(ElementType::I32)))
    term_type_ = ElementType::I32;
  if (may_narrow && bounds.most(ranked->extent()) <= kShortIndices / 2)
    short_type_ = half_type_of(program, ranked->term());
}

Expr Entries::first_of(const ir::Loop& loop, const Expr& term) const {
  return ir::reduce(descends_ ? Op::MaxOver : Op::MinOver, loop.index, loop.extent, term);
}

Entry Entries::entry(const Expr& term, const Expr& index) const {
  Expr key = term;
  if (is_float(term_type_)) {
    // Magnitudes are in the order of their bits, and the two zeros tie.
    const Expr bits = greatest(float_bits(ir::unary(Op::Abs, term)), ir::integer(0));
    const Expr magnitude = short_type_ ? short_magnitude(bits, *short_type_) : bits;
    const Expr zero = ir::real(0, term_type_);
    const Expr is_early = descends_ ? less(zero, term) : less(term, zero);
    key = choose(equals(term, term), choose(is_early, ir::integer(0) - magnitude, magnitude),
                 ir::integer(short_type_    ? kShortKeyOfNaN
                             : are_packed() ? -INT32_MAX
                                            : -INT64_MAX));
  } else if (descends_) {
    key = ir::integer(-1) - term;
  }
  return are_packed() ? Entry{key * (short_type_ ? kShortIndices : kHalfWord) + index} : Entry{key, index};
}

Entry Entries::padding() const {
  return {ir::integer(Interval::of_type(key_type()).max), are_packed() ? nullptr : ir::integer(INT32_MAX)};
}

Expr Entries::index_of(const Entry& entry) const {
  if (short_type_) return entry.key % kShortIndices;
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
