#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/recurrences.h"
#include "compiler/planning/running_sums.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Shorter sums are quicker repeated than given launches of their own,
constexpr int64_t kShortestScan = 128;
// unless a GPU would repeat this many terms of them in all.
constexpr int64_t kShortestRepeatedScan = 16;
constexpr double kManyRepeatedTerms = 0x1p26;

Expr without_zeroth_power(const Expr& expr) {
  const bool counts = expr->op == Op::Pow && expr->operands[1]->op == Op::Cast;
  const bool is_one = counts && same_value(expr->operands[1]->operands[0], ir::integer(0));
  return is_one ? ir::number(1, expr->type) : folded(expr);
}

class Scanner {
 public:
  Scanner(Program& program, ir::Statements& out) : program_(program), out_(out) {}

  void add(ir::Statement statement) {
    is_done_ = false;
    peaks_.erase(statement.target);
    if (statement.kind == ir::Statement::Kind::Define) statement.value = with_scans(statement, statement.value);
    std::erase_if(peaks_,
                  [&](const auto& peak) { return ir::reads_tensor(peak.second.maximum.term, statement.target); });
    if (!is_done_) out_.push_back(std::move(statement));
  }

 private:
  Expr with_scans(const ir::Statement& statement, const Expr& root) {
    return replace_outermost(
        root, [&](const Expr& expr) { return ir::is_reduction(expr->op) ? scanned(statement, expr) : nullptr; });
  }

  // The place of a running extreme is that of the last term to beat all before it.
  Expr scanned_winner(const ir::Statement& statement, const Expr& winner) {
    const Expr& term = winner->term();
    const auto grows = [&](const ir::Loop& loop) {
      return slope(winner->extent(), loop.index) == 1 && !ir::uses_index(term, loop.index);
    };
    if (!is_float(term->type) || has_reduction(term) || std::ranges::none_of(statement.loops, grows)) return winner;
    const bool is_maximum = winner->op == Op::ArgMax;
    const ir::Loop earlier = program_.add_loop(ir::index(winner->id));
    const Expr best = ir::reduce(is_maximum ? Op::MaxOver : Op::MinOver, earlier.index, earlier.extent,
                                 ir::substitute(term, {{winner->id, ir::index(earlier.index)}}));
    const Expr loses = ir::binary(Op::LessEqual, is_maximum ? term : best, is_maximum ? best : term);
    const Expr place = choose(both(equals(best, best), ir::unary(Op::Not, loses)), earlier.extent, ir::integer(0));
    const Expr last = scanned(statement, ir::reduce(Op::MaxOver, winner->id, winner->extent(), place));
    return has_reduction(last) ? winner : greatest(last, ir::integer(0));
  }

  Expr scanned(const ir::Statement& statement, Expr reduction) {
    if (reduction->type == ElementType::Bool || ir::is_ranked(reduction->op)) return reduction;
    if (ir::is_arg_reduction(reduction->op)) return scanned_winner(statement, reduction);
    if (reduction->reduction_depth > 1) {
      // What does not vary with its terms, such as their running maximum, may be a scan of its own.
      const Expr term = replace_outermost(reduction->term(), [&](const Expr& inner) {
        return !ir::is_reduction(inner->op)           ? nullptr
               : ir::uses_index(inner, reduction->id) ? inner
                                                      : scanned(statement, inner);
      });
      reduction = ir::with_operands(reduction, {reduction->extent(), term});
      if (has_reduction(reduction->extent())) return reduction;
    }
    const std::vector<ir::Loop> used = loops_used(reduction, statement.loops);
    for (size_t axis = 0; axis < used.size(); ++axis) {
      const ir::Loop& along = used[axis];
      const auto sum = match_running_sum(program_, reduction, along);
      if (!sum || !is_worthwhile(*sum, used, axis)) continue;
      const bool has_same_length = same_value(sum->loop.extent, along.extent);
      const Expr inclusive = ir::index(along.index) + (sum->is_suffix ? 0 : 1);
      const bool is_inclusive = has_same_length && same_value(sum->edge, inclusive);
      const Expr peak = is_inclusive && reduction->op == Op::Sum ? peak_of(*sum, along) : nullptr;
      const Expr decay = is_inclusive && reduction->op == Op::Sum ? decay_of(*sum, along) : nullptr;
      if (!peak && !decay && ir::uses_index(sum->term, along.index)) continue;
      const bool is_scaled = !is_number(sum->scale, 1);

      std::vector<ir::Loop> loops = used;
      const ir::Loop time = loops[axis] = program_.add_loop(sum->loop.extent);
      const bool is_all = statement.value == reduction && used.size() == statement.loops.size() && is_inclusive &&
                          !peak && !is_scaled && program_.tensor(statement.target).type == reduction->type &&
                          !ir::reads_tensor(reduction, statement.target);
      const int target =
          is_all ? statement.target : program_.add_temporary("running", reduction->type, extents_of(loops));
      std::vector<Expr> indices = indices_of(loops);
      if (sum->is_suffix) indices[axis] = time.extent - 1 - indices[axis];
      const std::map<int, Expr> in_turn = {{sum->loop.index, indices[axis]}, {along.index, indices[axis]}};
      // The terms may be running sums themselves, as in a table of areas.
      const std::map<int, Expr> in_order = {{sum->loop.index, ir::index(time.index)}};
      Expr term = sum->term;
      if (has_reduction(term) && !ir::uses_index(term, along.index)) {
        term = with_scans({.target = target, .loops = loops}, ir::substitute(term, in_order));
        term = ir::substitute(term, {{time.index, ir::index(sum->loop.index)}});
      }
      term = ir::substitute(term, in_turn);
      if (decay) term = ir::rewrite(term, without_zeroth_power);
      out_.push_back(running(program_, reduction, term, target, loops, indices, time));
      is_done_ = is_all;
      if (decay) discount(out_.back(), decay, time);
      if (peak) rescale(out_.back(), ir::substitute(peak, in_turn), time);
      if (is_inclusive && reduction->op == Op::MaxOver) peaks_[target] = {*sum, used, axis};

      indices = indices_of(used);
      if (is_inclusive) {
        const Expr total = program_.read(target, indices) * sum->scale;
        return peak ? choose(is_lowest(peak), ir::real(NAN, total->type), total) : total;
      }
      const bool is_exclusive = has_same_length && same_value(sum->edge, inclusive + (sum->is_suffix ? 1 : -1));
      indices[axis] = is_exclusive     ? indices[axis] + (sum->is_suffix ? 1 : -1)
                      : sum->is_suffix ? greatest(sum->edge, ir::integer(0))
                                       : least(sum->edge, sum->loop.extent) - 1;
      Bounds bounds(program_);
      bounds.bind(used);
      const Expr total = program_.read(target, indices);
      if (reduction->op == Op::Sum && !is_scaled) return bounds.simplify(total);
      return bounds.simplify(
          choose(in_range({indices[axis]}, {time.extent}), total * sum->scale, over_nothing(reduction)));
    }
    return reduction;
  }

  static Expr is_lowest(const Expr& peak) { return equals(peak, ir::real(-INFINITY, peak->type)); }

  // The one factor of the term that varies with the axis.
  static Expr moving_factor(const RunningSum& sum, const ir::Loop& along) {
    Expr factor = sum.term;
    const auto moves = [&](const Expr& expr) { return ir::uses_index(expr, along.index); };
    while (factor->op == Op::Mul && moves(factor->operands[0]) != moves(factor->operands[1]))
      factor = Expr(factor->operands[moves(factor->operands[0]) ? 0 : 1]);
    return factor;
  }

  // The `g` of a term `pow(g, j - r) * x[r]`, as in a discounted return or an exponential average.
  static Expr decay_of(const RunningSum& sum, const ir::Loop& along) {
    const Expr factor = moving_factor(sum, along);
    if (factor->op != Op::Pow || !loops_used(factor->operands[0], {sum.loop, along}).empty() || has_reduction(factor)) {
      return nullptr;
    }
    const Expr& power = factor->operands[1];
    if (power->op != Op::Cast || power->cast_type != power->type || power->operands[0]->type != ElementType::I64)
      return nullptr;
    const Expr distance = (ir::index(along.index) - ir::index(sum.loop.index)) * (sum.is_suffix ? -1 : 1);
    return constant_of(Linear(power->operands[0] - distance).expr()) ? factor->operands[0] : nullptr;
  }

  // In a term `exp(f[r] - peak[j]) * w[r]`, as of a running log-sum-exp, the read of a running maximum of f.
  Expr peak_of(const RunningSum& sum, const ir::Loop& along) const {
    const Expr factor = moving_factor(sum, along);
    const auto moves = [&](const Expr& expr) { return ir::uses_index(expr, along.index); };
    if (factor->op != Op::Exp || factor->operands[0]->op != Op::Sub) return nullptr;
    const Expr& peak = factor->operands[0]->operands[1];
    const auto known = is_read(peak) ? peaks_.find(peak->id) : peaks_.end();
    if (known == peaks_.end()) return nullptr;
    const auto& [maximum, loops, axis] = known->second;
    std::map<int, Expr> renamed = {{maximum.loop.index, ir::index(sum.loop.index)}};
    for (size_t i = 0; i < loops.size(); ++i) renamed[loops[i].index] = peak->operands[i];
    const bool matches = maximum.is_suffix == sum.is_suffix && is_index(peak->operands[axis], along.index) &&
                         same_value(loops[axis].extent, along.extent) && !moves(factor->operands[0]->operands[0]) &&
                         ir::equal(ir::substitute(maximum.term, renamed), factor->operands[0]->operands[0]);
    return matches && !ir::uses_index(peak, sum.loop.index) ? peak : nullptr;
  }

  // No rate meets the 0 before the first turn, since it may be infinite.
  static void discount(ir::Statement& recurrence, const Expr& decay, const ir::Loop& time) {
    const Expr rate = choose(equals(ir::index(time.index), ir::integer(0)), ir::number(0, decay->type), decay);
    recurrence.value = recurrence.value->operands[0] * rate + recurrence.value->operands[1];
  }

  // The sum so far fades as the peak grows. Until a term is above -inf it is 0, so that no NaN is passed on.
  static void rescale(ir::Statement& recurrence, const Expr& peak, const ir::Loop& time) {
    const Expr zero = ir::number(0, peak->type);
    const Expr fade = ir::unary(Op::Exp, turn_before(peak, time) - peak);
    const Expr is_first = equals(ir::index(time.index), ir::integer(0));
    const Expr before = recurrence.value->operands[0] * choose(is_first, zero, choose(is_lowest(peak), zero, fade));
    recurrence.value = before + choose(is_lowest(peak), zero, recurrence.value->operands[1]);
  }

  bool is_worthwhile(const RunningSum& sum, std::vector<ir::Loop> loops, size_t axis) const {
    Bounds bounds(program_);
    const ir::Loop along = std::exchange(loops[axis], sum.loop);
    const bool may_be_stored =
        same_value(sum.loop.extent, along.extent) || bounds.most(extents_of(loops)) <= kMaxStoredElements;
    const int64_t length = std::min(bounds.most(along.extent), bounds.most(sum.loop.extent));
    const bool repeats_much =
        !program_.target.is_host() && bounds.most(joined(extents_of(loops), {along.extent})) >= kManyRepeatedTerms;
    return ir::uses_index(sum.edge, along.index) && bounds.of(sum.edge).within({-INT32_MAX, INT32_MAX}) &&
           ir::is_size_expr(sum.loop.extent) && bounds.of(sum.loop.extent).min >= 0 &&
           (length >= kShortestScan || (length >= kShortestRepeatedScan && repeats_much)) && may_be_stored;
  }

  // A tensor that holds a running maximum, with the loops of its axes.
  struct Peak {
    RunningSum maximum;
    std::vector<ir::Loop> loops;
    size_t axis = 0;
  };

  Program& program_;
  ir::Statements& out_;
  std::map<int, Peak> peaks_;
  bool is_done_ = false;  // The recurrence writes the statement's own target.
};

}  // namespace

void scan_running_sums(Program& program, ir::Statements& statements) {
  Scanner scanner(program, statements);
  for (const ir::Statement& statement : std::exchange(statements, {})) scanner.add(statement);
}

}  // namespace tilewright::planning
