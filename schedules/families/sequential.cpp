// Any `for`: its independent loops run in parallel, and the others in order within each thread.
#include <algorithm>
#include <utility>

#include "compiler/ir/narrow_floats.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/families/families.h"
#include "schedules/families/tiled_family.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

struct SequentialPlan {
  Launches before;
  Nest nest;
  Launches after;
};

// Where each iteration writes an element of its own and reads only that and the one written just before, the
// latter stays in a register. No element is then read after it is written.
std::optional<Phase> with_carry(const Program& program, const LoopStep& step, const ir::Statement& statement,
                                const std::vector<ir::Loop>& ordered) {
  const auto moves = [&](const Expr& position) { return std::abs(slope(position, ordered[0].index).value_or(0)) == 1; };
  const auto reads_target = [&](const Expr& expr) { return ir::reads_tensor(expr, statement.target); };
  if (ordered.size() != 1 || std::ranges::none_of(statement.indices, moves) ||
      std::ranges::any_of(statement.indices, reads_target)) {
    return std::nullopt;
  }
  const Expr iteration = ir::index(ordered[0].index);
  std::vector<Expr> previous = statement.indices;
  for (Expr& position : previous) position = ir::substitute(position, {{ordered[0].index, iteration - 1}});
  Bounds later(program);
  later.bind(statement.loops);
  later.bind(ordered[0].index, {1, plan::kMaxExtent});
  const ir::Tensor& target = program.tensor(statement.target);
  bool is_possible =
      !ir::any_node(statement.value, [&](const Expr& e) { return ir::is_reduction(e->op) && reads_target(e); });
  const Expr value = replace_outermost(statement.value, [&](const Expr& expr) -> Expr {
    if (expr->op != ir::Op::Read || expr->id != statement.target) return nullptr;
    const Expr old = value_before(program, step, expr->operands);
    if (same_values(expr->operands, statement.indices)) return old;
    std::vector<Expr> positions = expr->operands;
    for (Expr& position : positions) position = later.simplify(position);
    is_possible = is_possible && same_values(positions, previous);
    std::vector<Expr> first = expr->operands;
    for (Expr& position : first) position = ir::substitute(position, {{ordered[0].index, ir::integer(0)}});
    const Expr held = choose(in_range(previous, target.shape), carry(expr->type), ir::number(0, expr->type));
    return choose(equals(iteration, ir::integer(0)), value_before(program, step, first), held);
  });
  if (!is_possible) return std::nullopt;
  const Expr kept = ir::is_short_float(target.type) ? value : ir::cast(target.type, value);
  return Phase{.serial = ordered, .stores = {{statement.target, statement.indices, value}}, .carried = kept};
}

SequentialPlan plan_loop(Program& program, const LoopStep& step) {
  ir::Statement statement = as_assignment(program, step.statement);
  const LoopRoles roles = classify_loops(statement);
  const int target = statement.target;
  SequentialPlan plan{{}, {roles.independent, {}}, {}};
  const bool reads_back = !reads_of(statement, target).empty();
  if (auto phase = reads_back ? with_carry(program, step, statement, roles.ordered) : std::nullopt) {
    if (step.starts_at_zero && !covers_target(program, statement)) plan.before.push_back(fill(program, target, 0));
    plan.nest.phases = {*phase};
    return plan;
  }
  if (ir::is_short_float(program.tensor(target).type) && reads_back && !roles.ordered.empty()) {
    const int wide = program.add_temporary(program.tensor(target).name, ElementType::F32, program.tensor(target).shape);
    plan.before.push_back(fill(program, wide, [&](const auto& at) { return value_before(program, step, at); }));
    plan.after.push_back(fill(program, target, [&](const auto& at) { return program.read(wide, at); }));
    statement.target = wide;
    transform(statement, [&](const Expr& root) { return program.redirect(root, target, wide); });
  } else if (step.starts_at_zero && (reads_back || !covers_target(program, statement))) {
    plan.before.push_back(fill(program, target, 0));
  }
  plan.nest.phases = {{.serial = roles.ordered, .stores = {store_of(statement)}}};
  return plan;
}

class SequentialFamily : public TiledFamily {
 public:
  SequentialFamily(const LoopStep& step, std::unique_ptr<Program> planned, const SequentialPlan& plan)
      : TiledFamily("sequential", *planned, plan.nest, false),
        step_(step),
        planned_(std::move(planned)),
        others_(joined(plan.before, plan.after)) {}

 private:
  Model model_at(const SizePoint& point) const override {
    return [others = estimate(program_, others_, point), loop = TiledFamily::model_at(point)](const Tiling& tiling) {
      return others + loop(tiling);
    };
  }

  Launches launches(const Tiling& tiling, Program& program) const override {
    const SequentialPlan plan = plan_loop(program, step_);
    return joined(joined(plan.before, {TiledNest{plan.nest, tiling}}), plan.after);
  }

  LoopStep step_;
  std::unique_ptr<Program> planned_;  // Has the temporaries that `nest_` names.
  Launches others_;
};

}  // namespace

void add_sequential(const Program& program, const LoopStep& step, Families& families) {
  auto planned = std::make_unique<Program>(program);
  const SequentialPlan plan = plan_loop(*planned, step);
  families.push_back(std::make_unique<SequentialFamily>(step, std::move(planned), plan));
}

}  // namespace tilewright::schedules
