#include "compiler/reference/program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "compiler/reference/tensor_core_rounding.h"

namespace tilewright::reference {
namespace {

using ir::Op;

// An element that takes more steps than this is remembered rather than computed again.
constexpr int64_t kWorthRemembering = 64;

const HostTensor& argument_for(const ir::Operator& op, const Arguments& arguments, int id) {
  const ir::Tensor& tensor = op.tensors[id];
  if (id >= arguments.tensors.size() || !arguments.tensors[id].is_present()) {
    throw InternalError("the reference was not given `" + tensor.name + "`");
  }
  const HostTensor& given = arguments.tensors[id];
  if (tensor.role != ir::Role::Scalar &&
      (given.type() != tensor.type || given.shape() != ir::shape_at(op, id, arguments.sizes))) {
    throw InternalError("the reference was given `" + tensor.name + "` in the wrong type or shape");
  }
  return given;
}

// Whether every access to the target has `index` itself on `axis`.
bool is_independent(const ir::Statement& statement, int index, size_t axis) {
  const auto strays = [&](const ir::Expr& expr) {
    return is_read_of(expr, statement.target) && !is_index(expr->operands[axis], index);
  };
  return is_index(statement.indices[axis], index) && !ir::any_node(statement.expressions(), strays);
}

Column::Kind kind_of(const Step& step, int slot) {
  if (std::ranges::count(step.dependencies, slot) == 0) return Column::Kind::Invariant;
  if (step.op == Op::Index) return Column::Kind::Index;
  if (step.op == Op::Read) return step.source->given ? Column::Kind::Load : Column::Kind::Other;
  return step.op == Op::Where || ir::is_reduction(step.op) ? Column::Kind::Other : Column::Kind::Arithmetic;
}

int column_for(const Step& step, Step& reduction, std::map<const Step*, int>& known) {
  if (const auto found = known.find(&step); found != known.end()) return found->second;
  Column column{&step, kind_of(step, reduction.slot), {}};
  if (column.kind == Column::Kind::Load || column.kind == Column::Kind::Arithmetic) {
    for (const Step* operand : step.operands) column.operands.push_back(column_for(*operand, reduction, known));
  }
  reduction.columns.push_back(std::move(column));
  return known[&step] = static_cast<int>(reduction.columns.size()) - 1;
}

void plan_columns(Step& reduction) {
  std::map<const Step*, int> known;
  reduction.term_column = column_for(*reduction.operands[1], reduction, known);
  for (const Step* factor : reduction.half_factors) {
    reduction.half_factor_columns.push_back(column_for(*factor, reduction, known));
  }
  if (reduction.columns[reduction.term_column].kind == Column::Kind::Other) reduction.columns.clear();
}

class StatementPreparer {
 public:
  StatementPreparer(Program& program, const ir::Operator& op, const Arguments& arguments, Version& version)
      : program_(program), op_(op), arguments_(arguments), version_(version), statement_(*version.statement) {}

  void run() {
    if (is_loop()) version_.progress_slot = program_.slot_count++;
    const size_t depth = statement_.loops.size();
    for (const ir::Loop& loop : statement_.loops) {
      version_.extents.push_back(prepare(loop.extent, version_.loop_slots.size()));
      version_.loop_slots.push_back(slot_of(loop.index));
    }
    for (const ir::Expr& index : statement_.indices) version_.indices.push_back(prepare(index, depth));
    Step* value = prepare(statement_.value, depth);
    version_.value = value;
    if (is_loop()) return plan_slices();
    if (version_.cost <= kWorthRemembering) return;
    remember(*value);
    version_.cost = 1;
  }

 private:
  bool is_loop() const { return statement_.kind != ir::Statement::Kind::Define; }
  bool changes_with_loop(const Step& step) const {
    return std::ranges::count(step.dependencies, version_.progress_slot);
  }

  int slot_of(int index) {
    const auto [entry, is_new] = slots_.emplace(index, program_.slot_count);
    program_.slot_count += is_new;
    return entry->second;
  }

  void cache(Step& step) {
    if (step.cache < 0 && !step.operands.empty()) step.cache = program_.cache_count++;
  }

  void remember(Step& step) {
    cache(step);
    if (!step.memo) step.memo = std::make_unique<Memo<Estimate>>();
  }

  // `depth` indices are open around `expr`.
  Step* prepare(const ir::Expr& expr, size_t depth) {
    if (const auto found = steps_.find(expr); found != steps_.end()) {
      cache(*found->second);
      return found->second;
    }
    Step& step = program_.steps.emplace_back();
    steps_.emplace(expr, &step);
    step.op = expr->op;
    step.node = expr.get();
    for (int index : expr->free_indices) step.dependencies.push_back(slot_of(index));
    step.reads_own_loop = is_loop() && is_read_of(expr, statement_.target);

    bool changes = step.reads_own_loop;
    const bool is_reduction = ir::is_reduction(expr->op);
    for (const ir::Expr& operand : expr->operands) {
      const bool is_term = is_reduction && !step.operands.empty();
      Step* prepared = prepare(operand, depth + is_term);
      if (operand->free_indices.size() < expr->free_indices.size() + is_term) cache(*prepared);
      changes = changes || changes_with_loop(*prepared);
      step.operands.push_back(prepared);
    }
    if (changes) step.dependencies.push_back(version_.progress_slot);
    if (is_reduction && !changes && expr->free_indices.size() < depth) remember(step);
    resolve(expr, step);
    return &step;
  }

  void resolve(const ir::Expr& expr, Step& step) {
    version_.cost += 1;
    const auto make_constant = [&](Estimate value) {
      step.op = Op::Integer;
      step.constant = value;
    };
    switch (expr->op) {
      case Op::Integer: return make_constant(integer_estimate(expr->integer));
      case Op::Real: return make_constant(real_estimate(expr->real));
      case Op::Size: return make_constant(integer_estimate(arguments_.sizes[expr->id]));
      case Op::Scalar: {
        const HostTensor& given = argument_for(op_, arguments_, expr->id);
        return make_constant(is_float(expr->type) ? real_estimate(given.real_at(0))
                                                  : integer_estimate(given.integer_at(0)));
      }
      case Op::Index: step.slot = slot_of(expr->id); return;
      case Op::Read:
        step.read_number = program_.read_count++;
        step.source = step.reads_own_loop ? &version_ : program_.latest[expr->id];
        if (!step.reads_own_loop) version_.cost += step.source->cost;
        return;
      default: break;
    }
    if (!ir::is_reduction(expr->op)) return;
    version_.cost += kWorthRemembering;
    step.slot = slot_of(expr->id);
    const OperandRounding rounding = operand_rounding(op_, expr);
    step.operand_type = rounding.type;
    for (const ir::Expr& factor : rounding.half_factors) step.half_factors.push_back(prepare(factor, 0));
    plan_columns(step);
  }

  void plan_slices() {
    for (const ir::Loop& loop : statement_.loops) {
      int& found = version_.independent_axis.emplace_back(-1);
      for (size_t axis = 0; axis < statement_.indices.size() && found < 0; ++axis) {
        if (is_independent(statement_, loop.index, axis)) found = static_cast<int>(axis);
      }
    }
    version_.is_plain_sum = statement_.kind == ir::Statement::Kind::Accumulate && is_float(version_.type) &&
                            !ir::reads_tensor(statement_, statement_.target);
    version_.slices = std::make_unique<Memo<std::shared_ptr<Slice>>>();
    version_.cost = version_.previous->cost + 1;
  }

  Program& program_;
  const ir::Operator& op_;
  const Arguments& arguments_;
  Version& version_;
  const ir::Statement& statement_;
  std::map<int, int> slots_;
  ir::ExprMap<Step*> steps_;
};

}  // namespace

Program::Program(const ir::Operator& op, const Arguments& arguments) {
  for (int id = 0; id < op.tensors.size(); ++id) {
    const ir::Role role = op.tensors[id].role;
    Version& initial = versions.emplace_back(Version{op.tensors[id].type, ir::shape_at(op, id, arguments.sizes)});
    const bool is_input = role == ir::Role::Input || role == ir::Role::Const;
    if (role == ir::Role::InOut || (is_input && ir::is_read(op, id))) initial.given = &argument_for(op, arguments, id);
    latest.push_back(&initial);
  }
  for (const ir::Statement& statement : op.statements) {
    const Version* previous = latest[statement.target];
    Version& version = versions.emplace_back(Version{previous->type, previous->shape, nullptr, &statement, previous});
    StatementPreparer(*this, op, arguments, version).run();
    latest[statement.target] = &version;
  }
}

}  // namespace tilewright::reference
