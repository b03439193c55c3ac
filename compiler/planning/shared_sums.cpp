#include "compiler/planning/shared_sums.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/settled.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Sums that nest directly, as one.
struct NestedSum {
  explicit NestedSum(const Expr& outermost) : whole(outermost), term(outermost) {
    for (; term->op == Op::Sum; term = Expr(term->term())) loops.push_back({term->id, term->extent()});
  }

  Expr whole;
  Expr term;
  std::vector<ir::Loop> loops;
};

bool moves_along(const Expr& expr, const std::vector<ir::Loop>& loops) { return !loops_used(expr, loops).empty(); }

Expr summed_over(const std::vector<ir::Loop>& loops, Expr term) {
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop)
    term = ir::reduce(Op::Sum, loop->index, loop->extent, term);
  return term;
}

// The derivative of a square is a term added to itself.
std::vector<Expr> factors_with_doubles(const Expr& term) {
  std::vector<Expr> factors;
  for (const Expr& factor : factors_of(term)) {
    const bool doubles = factor->op == Op::Add && ir::equal(factor->operands[0], factor->operands[1]);
    factors = joined(std::move(factors), doubles ? joined(factors_of(factor->operands[0]), {ir::number(2, term->type)})
                                                 : std::vector{factor});
  }
  return factors;
}

// A sum in which each term has an element of its own, unlike a product's.
struct ElementSum : NestedSum {
  ElementSum(const NestedSum& sum, size_t at) : NestedSum(sum), position(at), factors(factors_with_doubles(term)) {}

  std::vector<Expr> factors_along(const std::vector<ir::Loop>& some) const {
    std::vector<Expr> found = factors;
    std::erase_if(found, [&](const Expr& factor) { return !moves_along(factor, some); });
    return found;
  }

  // The sum, given that of the factors which move along its loops `inner`.
  Expr from_core(const std::vector<ir::Loop>& inner, const Expr& core, Bounds& bounds) const {
    std::vector<ir::Loop> outer = loops;
    std::erase_if(outer, [&](const ir::Loop& loop) { return moves_along(ir::index(loop.index), inner); });
    const auto is_outer = [&](const Expr& factor) { return !moves_along(factor, inner) && moves_along(factor, outer); };
    const auto is_constant = [&](const Expr& factor) { return !moves_along(factor, loops); };
    const Expr value = summed_over(outer, core * product_of(factors, is_outer)) * product_of(factors, is_constant);
    // Without terms the sum is 0, even where a factor is NaN.
    Expr has_terms = ir::boolean(true);
    for (const ir::Loop& loop : loops) has_terms = both(has_terms, less(ir::integer(0), loop.extent));
    return choose(bounds.simplify(has_terms), value, ir::number(0, value->type));
  }

  size_t position;
  std::vector<Expr> factors;
  Expr replacement;
};

// Where one sum has another within it.
struct Occurrence {
  std::vector<ir::Loop> inner;
  std::vector<Expr> keys;  // What stands for the other's free indices.
};

class SumSharer {
 public:
  SumSharer(Program& program, const ir::Statements& statements)
      : program_(program), statements_(statements), settled_(program, statements) {
    for (size_t i = 0; i < statements.size(); ++i) {
      if (statements[i].kind != ir::Statement::Kind::Define) continue;
      for (const Expr& expr : outermost(statements[i].value, [](const Expr& e) { return ir::is_reduction(e->op); })) {
        if (const NestedSum sum(expr); sums_elements(sum) && settled_.holds_at(expr, static_cast<int64_t>(i)))
          sums_.emplace_back(sum, i);
      }
    }
  }

  ir::Statements rewritten() {
    for (ElementSum& sum : sums_) drop_deviations(sum);
    // One with more results can serve one with fewer.
    std::vector<size_t> order(sums_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return sums_[i].whole->free_indices.size(); });
    for (size_t i : order) share(i);

    ir::Statements result;
    auto first = sums_.begin();
    for (size_t i = 0; i < statements_.size(); ++i) {
      if (added_.contains(i)) result = joined(std::move(result), added_.at(i));
      const auto last = std::find_if(first, sums_.end(), [&](const ElementSum& sum) { return sum.position > i; });
      result.push_back(with_replacements(statements_[i], {std::exchange(first, last), last}));
    }
    return result;
  }

 private:
  bool sums_elements(const NestedSum& sum) const {
    const std::vector<Expr> extents = extents_of(sum.loops);
    const auto is_own = [&](const Expr& expr) { return is_read(expr) && expr->free_indices == sum.term->free_indices; };
    return !sum.loops.empty() && sum.whole->type == ElementType::F32 && sum.term->type == ElementType::F32 &&
           !has_reduction(sum.term) && std::ranges::all_of(extents, ir::is_size_expr) &&
           Bounds(program_).most(extents) >= kLongReduction && ir::any_node(sum.term, is_own);
  }

  // What a read of a `let` gives, where that can still be computed. Any other expression is itself.
  Expr looked_up(const Expr& expr, Bounds& bounds) const {
    const int64_t position = is_read(expr) ? settled_.last_write(expr->id) : -1;
    if (position < 0) return expr;
    const ir::Statement& source = statements_[position];
    const bool is_known = source.kind == ir::Statement::Kind::Define && source.target == expr->id &&
                          settled_.holds_at(source.value, position);
    return is_known ? written_out(program_, source, expr, bounds) : expr;
  }

  bool is_mean_of(const Expr& mean, const Expr& value, const std::vector<ir::Loop>& loops, Bounds& bounds) const {
    const Expr quotient = looked_up(mean, bounds);
    if (quotient->op != Op::Div) return false;
    const Expr count = product(extents_of(loops));
    const Expr& divisor = quotient->operands[1];
    const bool counts = divisor->op == Op::Cast
                            ? divisor->cast_type == ElementType::F32 && divisor->operands[0]->type == count->type &&
                                  same_value(divisor->operands[0], count)
                            : constant_of(count) && is_number(divisor, static_cast<double>(count->integer));
    const NestedSum total(looked_up(quotient->operands[0], bounds));
    if (!counts || !same_values(extents_of(total.loops), extents_of(loops))) return false;
    std::map<int, Expr> renamed;
    for (size_t i = 0; i < loops.size(); ++i) renamed[total.loops[i].index] = ir::index(loops[i].index);
    return ir::equal(bounds.simplify(ir::substitute(total.term, renamed)), value);
  }

  void drop_deviations(ElementSum& sum) const {
    const std::vector<Expr> core = sum.factors_along(sum.loops);
    if (core.size() != 1 || core[0]->op != Op::Sub || moves_along(core[0]->operands[1], sum.loops)) return;
    Bounds bounds = bounds_in(program_, statements_[sum.position]);
    const Expr& mean = core[0]->operands[1];
    // This difference is NaN where the sum would be.
    if (is_mean_of(mean, core[0]->operands[0], sum.loops, bounds))
      sum.replacement = sum.from_core(sum.loops, mean - mean, bounds);
  }

  // `element` is a read in the core of `model`, at all of its indices. Where `sum` reads the same tensor tells what
  // they would have to be.
  std::optional<Occurrence> find_in(const ElementSum& sum, const ElementSum& model, const Expr& element,
                                    const std::vector<ir::Loop>& keys) const {
    for (const Expr& read : outermost(sum.term, [&](const Expr& expr) { return is_read_of(expr, element->id); })) {
      std::map<int, Expr> positions;
      for (size_t axis = 0; axis < read->operands.size(); ++axis)
        positions[element->operands[axis]->id] = read->operands[axis];
      Occurrence found;
      for (const ir::Loop& loop : model.loops) {
        const auto own = std::ranges::find_if(sum.loops, [&](const ir::Loop& one) {
          return is_index(positions.at(loop.index), one.index) && same_value(one.extent, loop.extent);
        });
        if (own != sum.loops.end() && !moves_along(ir::index(own->index), found.inner)) found.inner.push_back(*own);
      }
      for (const ir::Loop& key : keys) found.keys.push_back(positions.at(key.index));
      if (found.inner.size() < model.loops.size() ||
          std::ranges::any_of(found.keys, [&](const Expr& key) { return moves_along(key, found.inner); })) {
        continue;
      }
      Bounds bounds = bounds_in(program_, statements_[sum.position]);
      std::vector<Expr> wanted = model.factors_along(model.loops);
      for (Expr& factor : wanted) factor = bounds.simplify(ir::substitute(factor, positions));
      if (std::ranges::is_permutation(wanted, sum.factors_along(found.inner), ir::equal) &&
          is_number(bounds.simplify(in_range(found.keys, extents_of(keys))), 1)) {
        return found;
      }
    }
    return std::nullopt;
  }

  void share(size_t chosen) {
    const ElementSum& model = sums_[chosen];
    if (model.replacement) return;
    const Expr core = product_of(model.factors, [&](const Expr& factor) { return moves_along(factor, model.loops); });
    const std::vector<Expr> elements = outermost(core, [&](const Expr& expr) {
      return is_read(expr) && expr->free_indices == core->free_indices &&
             loops_used(expr, model.loops).size() == model.loops.size() &&
             std::ranges::all_of(expr->operands, [](const Expr& at) { return at->op == Op::Index; });
    });
    if (elements.empty()) return;
    const std::vector<ir::Loop> keys = loops_used(core, statements_[model.position].loops);
    std::map<size_t, Occurrence> users;
    // Only near ones are tried, so that the time stays linear.
    const size_t end = std::min(chosen + kMaxFusedStatements, sums_.size());
    for (size_t i = chosen - std::min(chosen, kMaxFusedStatements); i < end; ++i) {
      if (auto found = sums_[i].replacement ? std::nullopt : find_in(sums_[i], model, elements[0], keys))
        users.emplace(i, std::move(*found));
    }
    if (users.size() < 2) return;

    const std::vector<ir::Loop> own = program_.loops_over(extents_of(joined(keys, model.loops)));
    std::map<int, Expr> renamed;
    for (const ir::Loop& loop : joined(keys, model.loops))
      renamed.emplace(loop.index, ir::index(own[renamed.size()].index));
    const int tensor = program_.add_temporary("summed", core->type, extents_of(keys));
    const auto inner = own.begin() + std::ssize(keys);
    added_[sums_[users.begin()->first].position].push_back(
        program_.define(tensor, {own.begin(), inner}, summed_over({inner, own.end()}, ir::substitute(core, renamed))));
    for (const auto& [i, found] : users) {
      Bounds bounds = bounds_in(program_, statements_[sums_[i].position]);
      sums_[i].replacement = sums_[i].from_core(found.inner, program_.read(tensor, found.keys), bounds);
    }
  }

  // Beside a replaced sum the others lose their constant factors too, and so wait for fewer totals.
  ir::Statement with_replacements(ir::Statement statement, std::span<const ElementSum> sums) const {
    if (std::ranges::none_of(sums, [](const ElementSum& sum) { return sum.replacement != nullptr; })) return statement;
    Bounds bounds = bounds_in(program_, statement);
    statement.value = replace_outermost(statement.value, [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      const auto sum = std::ranges::find_if(sums, [&](const ElementSum& one) { return ir::equal(one.whole, expr); });
      if (sum == sums.end()) return expr;
      if (sum->replacement) return sum->replacement;
      const Expr core = product_of(sum->factors, [&](const Expr& factor) { return moves_along(factor, sum->loops); });
      return sum->from_core(sum->loops, summed_over(sum->loops, core), bounds);
    });
    return statement;
  }

  Program& program_;
  const ir::Statements& statements_;
  const Settled settled_;
  std::vector<ElementSum> sums_;
  std::map<size_t, ir::Statements> added_;  // By the statement that they go before.
};

}  // namespace

void share_sums(Program& program, ir::Statements& statements) {
  statements = SumSharer(program, statements).rewritten();
}

}  // namespace tilewright::planning
