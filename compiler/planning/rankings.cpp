#include "compiler/planning/rankings.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/size_limits.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr const char* kOrderName = "order";

// One place among so few terms is found by comparing all pairs, within the kernel that wants it.
constexpr int64_t kFewTerms = 32;
// Likewise, where the rows are too many to store.
constexpr int64_t kFewTermsOfManyRows = 128;

Expr either_of(const Expr& a, const Expr& b) { return folded(ir::binary(Op::Or, a, b)); }
Expr term_at(const Expr& ranked, const Expr& at) { return ir::substitute(ranked->term(), {{ranked->id, at}}); }

// Whether the term `a` comes before `b` by its value alone.
Expr beats(Op op, const Expr& a, const Expr& b) {
  const Expr& high = op == Op::ArgMaxAt ? a : b;
  const Expr& low = op == Op::ArgMaxAt ? b : a;
  return is_float(a->type) ? both(ir::unary(Op::Not, ir::binary(Op::LessEqual, high, low)), equals(b, b))
                           : less(low, high);
}

// Whether the term at index `a` comes before the one at `b`.
Expr precedes(const Expr& ranked, const Expr& a, const Expr& b) {
  const Expr first = term_at(ranked, a);
  const Expr second = term_at(ranked, b);
  return either_of(both(less(a, b), ir::unary(Op::Not, beats(ranked->op, second, first))),
                   both(less(b, a), beats(ranked->op, first, second)));
}

Expr if_in_terms(const Expr& ranked, const Expr& index) {
  return choose(in_range({ranked->place()}, {ranked->extent()}), index, ir::integer(0));
}

// The same for rankings that differ only in their places and in the names of their indices.
Expr key_of(const Expr& ranked, const std::vector<ir::Loop>& rows) {
  Expr value = ir::with_operands(ranked, {ranked->extent(), ranked->term(), ir::integer(0)});
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) value = ir::reduce(Op::Sum, row->index, row->extent, value);
  return ir::rewrite(value, [](const Expr& expr) {
    if (!ir::is_reduction(expr->op)) return expr;
    ir::Node node = *expr;
    node.id = -expr->reduction_depth;
    node.operands[1] = ir::substitute(expr->term(), {{expr->id, ir::index(node.id)}});
    return ir::make(std::move(node));
  });
}

// An index from which on all terms are equal, because their reads are out of range. Null if none is known.
Expr start_of_tail(const Program& program, const Expr& ranked) {
  Expr start = ir::integer(0);
  const Expr beyond = ir::rewrite(ranked->term(), [&](const Expr& expr) {
    if (expr->op == Op::Less && is_index(expr->operands[0], ranked->id) && ir::is_size_expr(expr->operands[1])) {
      start = greatest(start, expr->operands[1]);
      return ir::boolean(false);
    }
    for (size_t axis = 0; expr->op == Op::Read && axis < expr->operands.size(); ++axis) {
      if (!is_index(expr->operands[axis], ranked->id)) continue;
      start = greatest(start, program.tensor(expr->id).shape[axis]);
      return ir::number(0, expr->type);
    }
    return folded(expr);
  });
  return ir::uses_index(beyond, ranked->id) ? nullptr : start;
}

// How a ranked reduction's order is stored. The extents are made of sizes.
struct Shape {
  Expr key;
  std::vector<ir::Loop> rows;
  Expr terms;             // That are ranked; null where nothing bounds them.
  bool has_tail = false;  // The last of those stands for any number of equal ones.
  Expr places;
};

class RankingExposer {
 public:
  explicit RankingExposer(Program& program) : program_(program) {}

  ir::Statements run(const ir::Statements& statements) {
    is_surveying_ = true;
    for (const ir::Statement& statement : statements) visit(statement);
    is_surveying_ = false;
    limits_.clear();
    for (const ir::Statement& statement : statements) {
      ir::Statement rewritten = visit(statement);
      out_.push_back(std::move(rewritten));
      std::erase_if(orders_, [&](const auto& order) {
        return ir::any_node(order.first, [&](const Expr& expr) {
          return expr->op == Op::Read && program_.owner(expr->id) == program_.owner(statement.target);
        });
      });
    }
    return std::move(out_);
  }

 private:
  ir::Statement visit(const ir::Statement& statement) {
    changing_ = statement.kind == ir::Statement::Kind::Define ? -1 : statement.target;
    ir::Statement result = statement;
    transform(result, [&](const Expr& root) { return visit(root, statement.loops); });
    const bool holds_integers = changing_ < 0 && statement.value->type == ElementType::I64;
    const Expr limit =
        holds_integers ? SizeLimits(program_, limits_, statement.loops).length(statement.value) : nullptr;
    limits_.erase(program_.owner(statement.target));
    if (limit && program_.owner(statement.target) == statement.target) limits_[statement.target] = limit;
    return result;
  }

  Expr visit(const Expr& root, const std::vector<ir::Loop>& loops) {
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (!ir::has_reduction(expr)) return expr;
      if (!ir::is_reduction(expr->op)) return nullptr;
      std::vector<Expr> operands;
      for (size_t i = 0; i < expr->operands.size(); ++i)
        operands.push_back(visit(expr->operands[i], i == 1 ? joined(loops, {{expr->id, expr->extent()}}) : loops));
      Expr rebuilt = ir::with_operands(expr, std::move(operands));
      if (!ir::is_ranked(expr->op)) return rebuilt;
      const std::optional<Shape> shape = shape_of(expr, loops);
      if (!is_surveying_) return ir::on_line(shape ? from_order(rebuilt, *shape) : by_pairs(rebuilt), expr->line);
      if (shape) {
        Expr& places = places_.try_emplace(shape->key, shape->places).first->second;
        if (!same_value(places, shape->places)) places = Bounds(program_).simplify(greatest(places, shape->places));
      }
      return expr;
    });
  }

  std::optional<Shape> shape_of(const Expr& ranked, const std::vector<ir::Loop>& loops) const {
    const Expr of_any_place = ir::with_operands(ranked, {ranked->extent(), ranked->term(), ir::integer(0)});
    if (changing_ >= 0 && ir::reads_tensor(of_any_place, changing_)) return std::nullopt;
    SizeLimits limits(program_, limits_, loops);
    Shape shape{.rows = loops_used(of_any_place, loops), .terms = limits.length(ranked->extent())};
    for (ir::Loop& row : shape.rows) {
      row.extent = limits.length(row.extent);
      if (!row.extent || shape.rows.size() >= plan::kMaxRank) return std::nullopt;
    }
    Bounds bounds(program_);
    const Expr start = ir::is_size_expr(ranked->extent()) ? nullptr : start_of_tail(program_, ranked);
    if (start && (!shape.terms || bounds.most(shape.terms) / 2 > bounds.most(start))) {
      shape.terms = limits.length(start) + 1;
      shape.has_tail = true;
    }
    shape.places = limits.length(ranked->place() + 1);
    if (!shape.places) shape.places = shape.terms;
    if (!shape.places) return std::nullopt;
    shape.key = key_of(ranked, shape.rows);
    if (!shape.terms || ranked->free_indices.size() > shape.rows.size()) return shape;
    const bool are_many = bounds.most(joined(extents_of(shape.rows), {shape.terms})) > kMaxStoredElements;
    const bool are_few = !shape.has_tail && bounds.most(shape.terms) <= (are_many ? kFewTermsOfManyRows : kFewTerms);
    return are_few ? std::nullopt : std::optional(shape);
  }

  // The term with the right number before it; or the nearest, should two copies of a sum within it differ.
  Expr by_pairs(const Expr& ranked) {
    const ir::Loop other = program_.add_loop(ranked->extent());
    const Expr is_before = precedes(ranked, ir::index(other.index), ir::index(ranked->id));
    const Expr rank = ir::reduce(Op::Sum, other.index, other.extent, ir::cast(ElementType::I64, is_before));
    const Expr miss = ir::unary(Op::Abs, rank - ranked->place());
    return if_in_terms(ranked, ir::reduce(Op::ArgMin, ranked->id, ranked->extent(), miss));
  }

  Expr from_order(const Expr& ranked, const Shape& shape) {
    Expr places = places_.at(shape.key);
    if (shape.terms)
      places = same_value(places, shape.terms) ? shape.terms : Bounds(program_).simplify(least(places, shape.terms));
    if (Bounds(program_).most(places) == 0) return ir::integer(0);
    const auto [known, is_new] = orders_.try_emplace(shape.key);
    int& order = known->second;
    if (is_new) {
      order = program_.add_temporary(kOrderName, ElementType::I32, joined(extents_of(shape.rows), {places}));
      out_.push_back(shape.terms ? ranking(ranked, shape, order) : one_by_one(ranked, shape, order));
    }
    const auto at = [&](const Expr& place) { return program_.read(order, joined(indices_of(shape.rows), {place})); };
    const Expr& place = ranked->place();
    if (!shape.has_tail) return ir::is_size_expr(ranked->extent()) ? at(place) : if_in_terms(ranked, at(place));

    // The rest of the tail follows its first term.
    const Expr first = shape.terms - 1;
    const Expr rest = greatest(least(ranked->extent(), ir::integer(plan::kMaxExtent)), shape.terms) - shape.terms;
    const ir::Loop search = program_.add_loop(places);
    const Expr seen = ir::index(search.index);
    const Expr start = ir::reduce(Op::MinOver, search.index, places, choose(equals(at(seen), first), seen, places));
    const Expr later = choose(less(rest, place - start), at(place - rest), first + place - start);
    return if_in_terms(ranked, choose(less(start, place), later, at(place)));
  }

  Expr last_term_of(const Expr& ranked, const Shape& shape) const {
    Bounds bounds(program_);
    bounds.bind(joined(shape.rows, {{ranked->id, shape.terms ? shape.terms : ranked->extent()}}));
    return last_term(bounds, ranked);
  }

  // Terms past a row's own extent come last, by their value and then by their index.
  ir::Statement ranking(const Expr& ranked, const Shape& shape, int order) {
    const ir::Loop place = program_.add_loop(program_.tensor(order).shape.back());
    const Expr term = ir::is_size_expr(ranked->extent()) ? ranked->term()
                                                         : choose(less(ir::index(ranked->id), ranked->extent()),
                                                                  ranked->term(), last_term_of(ranked, shape));
    return program_.define(order, joined(shape.rows, {place}),
                           ir::with_operands(ranked, {shape.terms, term, ir::index(place.index)}));
  }

  // Each place takes the first of the terms that follow the place before.
  ir::Statement one_by_one(const Expr& ranked, const Shape& shape, int order) {
    const ir::Loop place = program_.add_loop(least(program_.tensor(order).shape.back(), ranked->extent()));
    const std::vector<ir::Loop> loops = joined(shape.rows, {place});
    const Expr previous = program_.read(order, joined(indices_of(shape.rows), {ir::index(place.index) - 1}));
    const auto is_left = [&](const Expr& at) {
      return either_of(equals(ir::index(place.index), ir::integer(0)), precedes(ranked, previous, at));
    };
    const Expr best = ir::reduce(ranked->op == Op::ArgMaxAt ? Op::ArgMax : Op::ArgMin, ranked->id, ranked->extent(),
                                 choose(is_left(ir::index(ranked->id)), ranked->term(), last_term_of(ranked, shape)));
    // Those that are left may all equal the stand-in for those that are not.
    const ir::Loop other = program_.add_loop(ranked->extent());
    const Expr first_left =
        ir::reduce(Op::ArgMax, other.index, other.extent, ir::cast(ElementType::I64, is_left(ir::index(other.index))));
    return {ir::Statement::Kind::Assign, order, loops, indices_of(loops),
            ir::on_line(choose(is_left(best), best, first_left), ranked->line)};
  }

  Program& program_;
  bool is_surveying_ = false;   // The first walk only finds how many places each order needs.
  int changing_ = -1;           // The target of the present statement, if that is a `for`.
  std::map<int, Expr> limits_;  // On the elements of the tensors defined so far.
  ir::ExprMap<Expr> places_;
  ir::ExprMap<int> orders_;
  ir::Statements out_;
};

}  // namespace

void expose_rankings(Program& program, ir::Statements& statements) {
  const auto has_ranked = [](const ir::Statement& statement) {
    return ir::any_node(statement.expressions(), [](const Expr& expr) { return ir::is_ranked(expr->op); });
  };
  if (std::ranges::any_of(statements, has_ranked)) statements = RankingExposer(program).run(statements);
}

bool reads_order(const Program& program, const Expr& root) {
  return ir::any_node(root, [&](const Expr& expr) {
    return expr->op == Op::Read && expr->id >= std::ssize(program.source().tensors) &&
           program.tensor(expr->id).name == kOrderName;
  });
}

Expr last_term(Bounds& bounds, const Expr& ranked) {
  const bool descends = ranked->op == Op::ArgMaxAt;
  const Expr& term = ranked->term();
  if (is_float(term->type)) return ir::real(descends ? -HUGE_VAL : HUGE_VAL, term->type);
  return ir::integer(descends ? bounds.of(term).min : bounds.of(term).max);
}

Expr float_bits(const Expr& value) {
  return ir::make({.op = Op::Cast,
                   .cast_type = value->type == ElementType::F32 ? ElementType::I32 : ElementType::I64,
                   .integer = 1,
                   .operands = {value}});
}

}  // namespace tilewright::planning
