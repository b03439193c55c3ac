#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Shorter sums are quicker repeated than given launches of their own.
constexpr int64_t kShortestScan = 128;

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
  if (term->op != Op::Where || !is_number(term->operands[2], 0)) return std::nullopt;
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
  if (growth == 1)
    return RunningSum{{sum->id, at(sum->extent(), along.index, along.extent - 1)}, sum->term(), sum->extent()};
  if (growth != -1) return std::nullopt;
  // sum[r < n - j](x[j + r])
  const Expr term = replace_outermost(sum->term(), [&](const Expr& expr) -> Expr {
    if (is_index(expr, sum->id)) return expr - ir::index(along.index);
    const auto step = expr->type == ElementType::I64 ? slope(expr, sum->id) : std::nullopt;
    return step && step == slope(expr, along.index) ? at(expr, along.index, ir::integer(0)) : nullptr;
  });
  return RunningSum{{sum->id, at(sum->extent(), along.index, ir::integer(0))}, term, ir::index(along.index), true};
}

// `loops` has the sum's own loop at `axis`.
ir::Statement recurrence(const Program& program, int target, const RunningSum& sum, const std::vector<ir::Loop>& loops,
                         size_t axis) {
  std::vector<Expr> indices = indices_of(loops);
  if (sum.is_suffix) indices[axis] = loops[axis].extent - 1 - indices[axis];
  std::vector<Expr> before = indices;
  before[axis] = sum.is_suffix ? indices[axis] + 1 : indices[axis] - 1;
  return {ir::Statement::Kind::Assign, target, loops, indices,
          program.read(target, before) + ir::substitute(sum.term, {{sum.loop.index, indices[axis]}})};
}

class Scanner {
 public:
  Scanner(Program& program, ir::Statements& out) : program_(program), out_(out) {}

  void add(ir::Statement statement) {
    is_done_ = false;
    if (statement.kind == ir::Statement::Kind::Define) {
      statement.value = replace_outermost(statement.value, [&](const Expr& expr) {
        return ir::is_reduction(expr->op) ? scanned(statement, expr) : nullptr;
      });
    }
    if (!is_done_) out_.push_back(std::move(statement));
  }

 private:
  Expr scanned(const ir::Statement& statement, const Expr& reduction) {
    if (reduction->op != Op::Sum || reduction->reduction_depth > 1) return reduction;
    const std::vector<ir::Loop> used = loops_used(reduction, statement.loops);
    for (size_t axis = 0; axis < used.size(); ++axis) {
      const auto sum = match(reduction, used[axis]);
      if (!sum || !is_worthwhile(*sum, used, axis)) continue;
      std::vector<ir::Loop> loops = used;
      loops[axis] = program_.add_loop(sum->loop.extent);
      const Expr position =
          sum->is_suffix ? greatest(sum->edge, ir::integer(0)) : least(sum->edge, sum->loop.extent) - 1;
      is_done_ = statement.value == reduction && used.size() == statement.loops.size() &&
                 program_.tensor(statement.target).type == reduction->type &&
                 !ir::reads_tensor(reduction, statement.target) && same_value(sum->loop.extent, used[axis].extent) &&
                 same_value(sum->edge, ir::index(used[axis].index) + (sum->is_suffix ? 0 : 1));
      const int target =
          is_done_ ? statement.target : program_.add_temporary("running", reduction->type, extents_of(loops));
      out_.push_back(recurrence(program_, target, *sum, loops, axis));
      std::vector<Expr> indices = indices_of(used);
      indices[axis] = position;
      Bounds bounds(program_);
      bounds.bind(used);
      return bounds.simplify(program_.read(target, indices));
    }
    return reduction;
  }

  bool is_worthwhile(const RunningSum& sum, std::vector<ir::Loop> loops, size_t axis) const {
    Bounds bounds(program_);
    const ir::Loop along = std::exchange(loops[axis], sum.loop);
    return !ir::uses_index(sum.term, along.index) && ir::uses_index(sum.edge, along.index) &&
           bounds.of(sum.edge).within({-INT32_MAX, INT32_MAX}) && ir::is_size_expr(sum.loop.extent) &&
           bounds.of(sum.loop.extent).min >= 0 && bounds.most(along.extent) >= kShortestScan &&
           bounds.most(sum.loop.extent) >= kShortestScan && bounds.most(extents_of(loops)) <= kMaxStoredElements;
  }

  Program& program_;
  ir::Statements& out_;
  bool is_done_ = false;  // The recurrence writes the statement's own target.
};

}  // namespace

void scan_running_sums(Program& program, ir::Statements& statements) {
  Scanner scanner(program, statements);
  for (const ir::Statement& statement : std::exchange(statements, {})) scanner.add(statement);
}

}  // namespace tilewright::planning
