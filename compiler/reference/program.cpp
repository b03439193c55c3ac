#include "compiler/reference/program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "compiler/reference/gathered_sum.h"
#include "compiler/reference/tensor_core_rounding.h"

namespace tilewright::reference {
namespace {

using ir::Op;

// An element that takes more steps than this is remembered rather than computed again.
constexpr int64_t kWorthRemembering = 64;
constexpr int64_t kLongSum = 1 << 14;
constexpr double kHarmlessCopies = 2;  // The bound of a sum has room for so many equal terms.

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

void plan_columns(Step& reduction) {
  reduction.lanes = plan_lanes(*reduction.operands[1], {reduction.slot}, reduction.half_factors);
}

// The most terms of the sums that make up a term, which a kernel may merge with the sum around them.
double inner_terms(const Step& term) {
  if (term.op == Op::Sum) return std::max<double>(std::min(term.most_terms, kLongSum), 1) * term.rules.inner_terms;
  const bool passes_on = term.op == Op::Where || term.op == Op::Neg || term.op == Op::Cast;
  return passes_on ? inner_terms(*term.operands[term.op == Op::Where]) : 1;
}

// The axis along which `factor` reads a given tensor as `slot` runs, or -1 where it does anything else.
int axis_read_along(const Step& factor, int slot) {
  if (factor.op != Op::Read || !factor.source->given) return -1;
  const auto varies = [&](const Step* index) { return std::ranges::count(index->dependencies, slot) > 0; };
  const auto along = std::ranges::find_if(factor.operands, varies);
  if (std::ranges::count_if(factor.operands, varies) != 1 || (*along)->op != Op::Index) return -1;
  return static_cast<int>(along - factor.operands.begin());
}

// What all statements are prepared with.
struct Setting {
  const ir::Operator& op;
  const Arguments& arguments;
  const Premises& premises;
  OperandRoundings roundings;
  bool has_mask;
};

class StatementPreparer {
 public:
  StatementPreparer(Program& program, const Setting& setting, Version& version)
      : program_(program),
        setting_(setting),
        op_(setting.op),
        arguments_(setting.arguments),
        version_(version),
        statement_(*version.statement) {}

  void run() {
    if (is_loop()) version_.progress_slot = program_.slot_count++;
    const size_t depth = statement_.loops.size();
    for (const ir::Loop& loop : statement_.loops) {
      version_.extents.push_back(prepare(loop.extent, version_.loop_slots.size()));
      version_.loop_slots.push_back(slot_of(loop.index));
      note_extent(loop.index, loop.extent);
    }
    for (const ir::Expr& index : statement_.indices) version_.indices.push_back(prepare(index, depth));
    Step* value = prepare(statement_.value, depth);
    version_.value = value;
    if (is_loop()) plan_slices();
    version_.traits = traits_of(version_);
    if (is_loop() || version_.cost <= kWorthRemembering) return;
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

  void note_extent(int index, const ir::Expr& extent) {
    const auto length = ir::is_size_expr(extent) ? ir::try_evaluate_size(extent, arguments_.sizes) : std::nullopt;
    int64_t& most = most_terms_[index];
    most = std::max(most, length.value_or(plan::kMaxExtent));
  }

  void cache(Step& step) {
    if (step.cache < 0 && !step.operands.empty()) step.cache = program_.cache_count++;
  }

  void remember(Step& step) {
    cache(step);
    if (!step.memo) step.memo = std::make_unique<Memo<MemoBlock>>();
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
    if (is_reduction) note_extent(expr->id, expr->extent());
    for (const ir::Expr& operand : expr->operands) {
      const bool is_term = is_reduction && step.operands.size() == 1;
      Step* prepared = prepare(operand, depth + is_term);
      if (operand->free_indices.size() < expr->free_indices.size() + is_term) cache(*prepared);
      changes = changes || changes_with_loop(*prepared);
      step.operands.push_back(prepared);
    }
    if (changes) step.dependencies.push_back(version_.progress_slot);
    resolve(expr, step);
    step.traits = traits_of(step);
    const bool repeats = program_.period > 0 && step.traits.irregular.size() < expr->free_indices.size();
    if (is_reduction && !changes && (expr->free_indices.size() < depth || repeats)) remember(step);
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
      case Op::Index:
        step.slot = slot_of(expr->id);
        step.most_terms = most_terms_[expr->id];
        return;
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
    step.most_terms = most_terms_[expr->id];
    if (ir::is_ranked(expr->op)) return plan_ranking(step);
    if (expr->op == Op::Sum && is_float(expr->type)) plan_real_sum(expr, step);
    if (!step.operands[1]->traits.thinned.contains(step.slot)) plan_columns(step);
  }

  void plan_ranking(Step& ranked) {
    Step& terms = program_.steps.emplace_back();
    ranked.terms = &terms;
    terms.node = ranked.node;
    terms.operands = {ranked.operands[0], ranked.operands[1]};
    terms.slot = ranked.slot;
    terms.dependencies = ranked.operands[1]->dependencies;
    std::erase(terms.dependencies, ranked.slot);
    std::ranges::copy(ranked.operands[0]->dependencies, std::back_inserter(terms.dependencies));
    terms.has_one_source = has_one_source(*ranked.operands[1], ranked.slot);
    if (!changes_with_loop(terms)) terms.rankings = std::make_unique<Memo<Ranking>>();
    cache(terms);
    if (!ranked.operands[1]->traits.thinned.contains(ranked.slot)) plan_columns(terms);
  }

  void plan_real_sum(const ir::Expr& expr, Step& sum) {
    const Step& term = *sum.operands[1];
    const Pattern& pattern = setting_.premises.pattern;
    const OperandRounding rounding = setting_.roundings.of(expr);
    for (const ir::Expr& factor : rounding.half_factors) sum.half_factors.push_back(prepare(factor, 0));
    const bool repeats = ir::any_node(expr->extent(), [&](const ir::Expr& part) { return pattern.repeats(part); });
    const double copies = std::max({repeats ? static_cast<double>(sum.most_terms) / pattern.period : 1,
                                    term.traits.copies_along(sum.slot) / kHarmlessCopies, 1.0});
    sum.rules = {rounding.type, inner_terms(term), copies,
                 setting_.premises.errors_cancel && term.traits.independent.contains(sum.slot)};
    if (term.op != Op::Mul) return;
    sum.may_drop_masked_terms = setting_.has_mask;
    if (!changes_with_loop(term) && !term.traits.thinned.contains(sum.slot)) plan_factors(sum);
  }

  // A computed factor must serve several sums, to be worth keeping.
  void plan_factors(Step& sum) {
    const Step& term = *sum.operands[1];
    const auto suits = [&](const Step* factor) {
      return axis_read_along(*factor, sum.slot) >= 0 || (std::ranges::count(factor->dependencies, sum.slot) > 0 &&
                                                         factor->dependencies.size() < term.dependencies.size());
    };
    if (!std::ranges::all_of(term.operands, suits)) return;
    for (const Step* factor : term.operands) {
      const int axis = axis_read_along(*factor, sum.slot);
      sum.factors.push_back({axis >= 0 ? factor : &terms_of(*factor, sum), axis});
    }
  }

  const Step& terms_of(const Step& factor, const Step& sum) {
    Step& terms = program_.steps.emplace_back();
    terms.operands = {sum.operands[0], &factor};
    terms.slot = sum.slot;
    terms.dependencies = factor.dependencies;
    std::erase(terms.dependencies, sum.slot);
    std::ranges::copy_if(sum.half_factors, std::back_inserter(terms.half_factors), [&](const Step* half) {
      return half == &factor ||
             ir::any_node(factor.node->operands, [&](const ir::Expr& part) { return part.get() == half->node; });
    });
    cache(terms);
    plan_columns(terms);
    return terms;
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
    version_.slices = std::make_unique<Memo<Slice>>();
    version_.cost = version_.previous->cost + 1;
  }

  Program& program_;
  const Setting& setting_;
  const ir::Operator& op_;
  const Arguments& arguments_;
  Version& version_;
  const ir::Statement& statement_;
  std::map<int, int> slots_;
  std::map<int, int64_t> most_terms_;  // By index.
  ir::ExprMap<Step*> steps_;
};

Version given_version(const HostTensor& tensor) {
  Version version{tensor.type(), tensor.shape(), &tensor};
  constexpr double kBlockBytes = 256;  // A repeating tensor has a prime number of them.
  double stride_bytes = bits_of(tensor.type()) / 8.0;
  for (auto axis = static_cast<int>(tensor.shape().size()); axis-- > 0;) {
    const auto length = static_cast<double>(tensor.shape()[axis]);
    version.traits.irregular.insert(axis);
    if (tensor.held_bytes() < tensor.byte_count())
      version.traits.copies[axis] = length * std::min(stride_bytes, kBlockBytes) / HostTensor::kPeriodBytes;
    stride_bytes *= length;
  }
  return version;
}

Version initial_version(const Setting& setting, int id) {
  const ir::Operator& op = setting.op;
  const ir::Role role = op.tensors[id].role;
  const bool is_input = role == ir::Role::Input || role == ir::Role::Const;
  if (role != ir::Role::InOut && !(is_input && ir::is_read(op, id))) {
    return {.type = op.tensors[id].type,
            .shape = ir::shape_at(op, id, setting.arguments.sizes),
            .traits = {.is_zero = true}};
  }
  Version version = given_version(argument_for(op, setting.arguments, id));
  const Pattern& pattern = setting.premises.pattern;
  std::erase_if(version.traits.irregular, [&](int axis) { return pattern.repeats(op, id, axis); });
  version.traits.vanishes = id == pattern.thinned;
  if (id == pattern.thinned) version.traits.thinned = {pattern.thinned_axis};
  return version;
}

bool has_mask(const ir::Operator& op) {
  return std::ranges::any_of(op.statements, [](const ir::Statement& statement) {
    return ir::any_node(statement.value,
                        [](const ir::Expr& expr) { return expr->op == Op::Real && std::isinf(expr->real); });
  });
}

}  // namespace

Program::Program(const ir::Operator& op, const Arguments& arguments, const Premises& premises)
    : live_rows(premises.pattern.live_rows), period(premises.pattern.period) {
  const Setting setting{op, arguments, premises, OperandRoundings(op), has_mask(op)};
  for (int id = 0; id < op.tensors.size(); ++id) latest.push_back(&versions.emplace_back(initial_version(setting, id)));
  std::map<int, const ir::Statement*> last_writes;
  for (const ir::Statement& statement : op.statements) last_writes[statement.target] = &statement;

  for (const ir::Statement& written : op.statements) {
    const int target = written.target;
    const std::optional<ir::Statement> gathered = as_gathered_sum(op, written, arguments.sizes);
    const ir::Statement& statement = gathered ? rewritten.emplace_back(*gathered) : written;
    const Version* previous = latest[target];
    Version& version = versions.emplace_back(Version{previous->type, previous->shape, nullptr, &statement, previous});
    StatementPreparer(*this, setting, version).run();
    latest[target] = &version;
    const bool is_result = is_written(op.tensors[target].role) || premises.intermediates.contains(target);
    if (is_result && !version.slices) version.lanes = plan_lanes(*version.value, version.loop_slots);
    if (const auto actual = premises.intermediates.find(target);
        actual != premises.intermediates.end() && last_writes[target] == &written) {
      results[target] = std::exchange(latest[target], &versions.emplace_back(given_version(actual->second)));
    }
  }
  for (int id = 0; id < ir::parameter_count(op); ++id) {
    if (is_written(op.tensors[id].role)) results[id] = latest[id];
  }
}

}  // namespace tilewright::reference
