#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/recurrences.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Shorter sums are quicker repeated than given launches of their own,
constexpr int64_t kShortestScan = 128;
// unless a GPU would repeat this many terms of them in all.
constexpr int64_t kShortestRepeatedScan = 16;
constexpr double kManyRepeatedTerms = 0x1p26;

// Of the terms along `loop`, those before `edge`, or those from it on.
struct RunningSum {
  ir::Loop loop;
  Expr term;
  Expr edge;
  bool is_suffix = false;
};

Expr at(const Expr& expr, int index, const Expr& value) {
  return ir::rewrite(ir::substitute(expr, {{index, value}}), folded);
}

// sum[r < n](where(r <= j, e, 0)), or another such comparison.
std::optional<RunningSum> match_masked(const Expr& sum) {
  const Expr& term = sum->term();
  if (term->op != Op::Where) return std::nullopt;
  const Expr& fill = term->operands[2];
  const bool is_negated = fill->op == Op::Neg && fill->operands[0]->op == Op::Real;
  if (!ir::equal(is_negated ? ir::real(-fill->operands[0]->real, fill->type) : fill, over_nothing(sum)))
    return std::nullopt;
  const Expr& mask = term->operands[0];
  if ((mask->op != Op::Less && mask->op != Op::LessEqual) || mask->operands[0]->type != ElementType::I64)
    return std::nullopt;
  const bool is_suffix = is_index(mask->operands[1], sum->id);
  const Expr& limit = mask->operands[is_suffix ? 0 : 1];
  if (!is_index(mask->operands[is_suffix ? 1 : 0], sum->id) || ir::uses_index(limit, sum->id)) return std::nullopt;
  return RunningSum{
      {sum->id, sum->extent()}, term->operands[1], limit + (is_suffix == (mask->op == Op::Less) ? 1 : 0), is_suffix};
}

std::optional<RunningSum> match(const Expr& sum, const ir::Loop& along) {
  const std::optional<int64_t> growth = slope(sum->extent(), along.index);
  if (growth == 0) return match_masked(sum);
  if (growth == 1) {
    // A sum that stops short of its own element runs on to the end all the same, in step with its reader.
    const Expr longest = at(sum->extent(), along.index, along.extent - 1);
    const bool spans_axis = same_value(longest, along.extent) || same_value(longest, along.extent - 1);
    return RunningSum{{sum->id, spans_axis ? along.extent : longest}, sum->term(), sum->extent()};
  }
  if (growth != -1) return std::nullopt;
  // sum[r < n - j](x[j + r]), or from the next element on.
  const int skipped = same_value(at(sum->extent(), along.index, ir::integer(0)), along.extent - 1) ? 1 : 0;
  const Expr term = replace_outermost(sum->term(), [&](const Expr& expr) -> Expr {
    if (is_index(expr, sum->id)) return expr - ir::index(along.index) - skipped;
    const auto step = expr->type == ElementType::I64 ? slope(expr, sum->id) : std::nullopt;
    return step && step == slope(expr, along.index) ? at(expr, along.index, ir::integer(-skipped)) : nullptr;
  });
  const Expr length = skipped == 1 ? along.extent : at(sum->extent(), along.index, ir::integer(0));
  return RunningSum{{sum->id, length}, term, ir::index(along.index) + skipped, true};
}

class Scanner {
 public:
  Scanner(Program& program, ir::Statements& out) : program_(program), out_(out) {}

  void add(ir::Statement statement) {
    is_done_ = false;
    peaks_.erase(statement.target);
    if (statement.kind == ir::Statement::Kind::Define) {
      statement.value = replace_outermost(statement.value, [&](const Expr& expr) {
        return ir::is_reduction(expr->op) ? scanned(statement, expr) : nullptr;
      });
    }
    std::erase_if(peaks_,
                  [&](const auto& peak) { return ir::reads_tensor(peak.second.maximum.term, statement.target); });
    if (!is_done_) out_.push_back(std::move(statement));
  }

 private:
  Expr scanned(const ir::Statement& statement, const Expr& reduction) {
    if (reduction->type == ElementType::Bool || ir::is_arg_reduction(reduction->op)) return reduction;
    if (reduction->reduction_depth > 1) {
      // What does not vary with its terms, such as their running maximum, may be a scan of its own.
      const Expr term = replace_outermost(reduction->term(), [&](const Expr& inner) {
        return !ir::is_reduction(inner->op)           ? nullptr
               : ir::uses_index(inner, reduction->id) ? inner
                                                      : scanned(statement, inner);
      });
      const Expr outer = ir::with_operands(reduction, {reduction->extent(), term});
      return outer->reduction_depth > 1 ? outer : scanned(statement, outer);
    }
    const std::vector<ir::Loop> used = loops_used(reduction, statement.loops);
    for (size_t axis = 0; axis < used.size(); ++axis) {
      const ir::Loop& along = used[axis];
      const auto sum = match(reduction, along);
      if (!sum || !is_worthwhile(*sum, used, axis)) continue;
      const bool has_same_length = same_value(sum->loop.extent, along.extent);
      const Expr inclusive = ir::index(along.index) + (sum->is_suffix ? 0 : 1);
      const bool is_inclusive = has_same_length && same_value(sum->edge, inclusive);
      const Expr peak = is_inclusive && reduction->op == Op::Sum ? peak_of(*sum, along) : nullptr;
      if (!peak && ir::uses_index(sum->term, along.index)) continue;

      std::vector<ir::Loop> loops = used;
      const ir::Loop time = loops[axis] = program_.add_loop(sum->loop.extent);
      is_done_ = statement.value == reduction && used.size() == statement.loops.size() && is_inclusive && !peak &&
                 program_.tensor(statement.target).type == reduction->type &&
                 !ir::reads_tensor(reduction, statement.target);
      const int target =
          is_done_ ? statement.target : program_.add_temporary("running", reduction->type, extents_of(loops));
      std::vector<Expr> indices = indices_of(loops);
      if (sum->is_suffix) indices[axis] = time.extent - 1 - indices[axis];
      const std::map<int, Expr> in_turn = {{sum->loop.index, indices[axis]}, {along.index, indices[axis]}};
      out_.push_back(running(program_, reduction, ir::substitute(sum->term, in_turn), target, loops, indices, time));
      if (peak) rescale(out_.back(), ir::substitute(peak, in_turn), time);
      if (is_inclusive && reduction->op == Op::MaxOver) peaks_[target] = {*sum, used, axis};

      indices = indices_of(used);
      if (is_inclusive) {
        const Expr total = program_.read(target, indices);
        return peak ? choose(is_lowest(peak), ir::real(NAN, total->type), total) : total;
      }
      const bool is_exclusive = has_same_length && same_value(sum->edge, inclusive + (sum->is_suffix ? 1 : -1));
      indices[axis] = is_exclusive     ? indices[axis] + (sum->is_suffix ? 1 : -1)
                      : sum->is_suffix ? greatest(sum->edge, ir::integer(0))
                                       : least(sum->edge, sum->loop.extent) - 1;
      Bounds bounds(program_);
      bounds.bind(used);
      const Expr total = program_.read(target, indices);
      if (reduction->op == Op::Sum) return bounds.simplify(total);
      return bounds.simplify(choose(in_range({indices[axis]}, {time.extent}), total, over_nothing(reduction)));
    }
    return reduction;
  }

  static Expr is_lowest(const Expr& peak) { return equals(peak, ir::real(-INFINITY, peak->type)); }

  // In a term `exp(f[r] - peak[j]) * w[r]`, as of a running log-sum-exp, the read of a running maximum of f.
  Expr peak_of(const RunningSum& sum, const ir::Loop& along) const {
    Expr factor = sum.term;
    const auto moves = [&](const Expr& expr) { return ir::uses_index(expr, along.index); };
    while (factor->op == Op::Mul && moves(factor->operands[0]) != moves(factor->operands[1]))
      factor = Expr(factor->operands[moves(factor->operands[0]) ? 0 : 1]);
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
