#include "compiler/language/calls.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/ir/conditions.h"
#include "compiler/ir/inline_call.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"
#include "compiler/language/arguments.h"
#include "compiler/language/definition.h"
#include "compiler/language/dimensions.h"
#include "compiler/language/expressions.h"
#include "compiler/language/functions.h"
#include "compiler/language/limits.h"
#include "compiler/language/parameters.h"
#include "compiler/language/statements.h"
#include "compiler/language/suggest.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::language {
namespace {

using Kind = ast::Expr::Kind;
using ir::Role;

const Definition* called_operator(const Scope& scope, const ast::Expr& expr) {
  const Definition* callee = expr.kind == Kind::Call ? scope.find_definition(expr.word) : nullptr;
  const bool wraps_function = callee == scope.names.owner && is_function_of_language(expr.word.text);
  return callee && callee->op && !wraps_function ? callee : nullptr;
}

std::vector<ir::Loop> loops_over(Scope& scope, int tensor) {
  std::vector<ir::Loop> loops;
  for (const ir::Expr& extent : scope.op.tensors[tensor].shape)
    loops.push_back({scope.op.add_index(std::string(1, "ijklpqrs"[loops.size()])), extent});
  return loops;
}

// Such a `let` has no declared type, and is rounded to the callee's.
bool is_unrounded(const ir::Tensor& tensor) {
  return tensor.role == Role::Let && tensor.type == ir::value_type(tensor.type);
}

bool converts_by_itself(ElementType from, ElementType to) {
  return from == to || is_float(to) || (is_integer(to) && !is_float(from));
}

// A tensor of the caller that takes the place of a parameter.
struct Operand {
  int parameter = 0;
  int tensor = 0;
  Span span;
};

class CallChecker {
 public:
  // `targets` are the tensors, if any, that the results are stored in, with the places of their names.
  CallChecker(Scope& scope, const ast::Expr& call, std::vector<Operand> targets = {})
      : scope_(scope), call_(call), definition_(*called_operator(scope, call)), targets_(std::move(targets)) {}

  // Gives the tensors that hold the results, which may be the targets themselves.
  std::vector<int> run() {
    Arguments arguments = sort_arguments(scope_, call_, syntax());
    for (int id = 0; id < std::ssize(syntax().inputs); ++id) {
      if (syntax().inputs[id].shape)
        inputs_.push_back({id, tensor_of(*arguments.inputs[id], id), arguments.inputs[id]->span});
    }
    infer_types(arguments.types);
    scope_.within_call(call_, &definition_,
                       [&] { callee_ = check_definition(scope_.expansion, definition_, arguments.types); });
    match_shapes(arguments.sizes);
    const size_t first_tensor = scope_.op.tensors.size();
    const size_t first_statement = scope_.op.statements.size();
    for (const Operand& input : inputs_) binding_.tensors[input.parameter] = passed(input);
    for (int id = 0; id < std::ssize(syntax().inputs); ++id) {
      if (!syntax().inputs[id].shape) binding_.scalars[id] = scalar_of(*arguments.inputs[id], callee_.tensors[id]);
    }
    std::vector<int> results;
    for (size_t output = 0; output < syntax().outputs.size(); ++output) results.push_back(place_result(output));
    ir::inline_call(scope_.op, callee_, binding_);
    check_limits(first_tensor, first_statement);
    return results;
  }

 private:
  const ast::Operator& syntax() const { return *definition_.op; }
  const ir::Tensor& tensor(const Operand& operand) const { return scope_.op.tensors[operand.tensor]; }
  const ir::Tensor& declared(const Operand& operand) const { return callee_.tensors[operand.parameter]; }
  std::string describe(const Operand& operand) const {
    return fmt::format("`{}` of `{}`", declared(operand).name, callee_.name);
  }
  std::string local_name(const ir::Tensor& parameter) const { return callee_.name + "_" + parameter.name; }

  std::vector<Operand> operands() const {
    std::vector<Operand> all = inputs_;
    all.insert(all.end(), targets_.begin(), targets_.end());
    return all;
  }

  int tensor_of(const ast::Expr& argument, int parameter) {
    const ast::Parameter& input = syntax().inputs[parameter];
    const bool is_written = input.qualifier && input.qualifier->text == "inout";
    if (const Definition* inner = called_operator(scope_, argument);
        inner && inner->op->outputs.size() == 1 && !is_written) {
      int result = 0;
      scope_.within_call(argument, nullptr, [&] { result = CallChecker(scope_, argument).run()[0]; });
      return result;
    }
    if (argument.kind == Kind::Call) called_function(scope_, argument.word);
    if (argument.kind != Kind::Name) {
      scope_.fail(
          argument.span, fmt::format("`{}` of `{}` takes a whole tensor", input.name.text, call_.word.text),
          "give a tensor's name, without indices; name a slice or a computed one with `let t[i < n] = ...` first");
    }
    const int id = is_written ? writable_tensor(scope_, argument.word) : scope_.tensor_named(argument.word);
    if (scope_.unwritten_outputs.contains(id)) {
      scope_.fail(argument.span,
                  fmt::format("the output `{}` is read before a statement defines it", argument.word.text),
                  "define it first");
    }
    return id;
  }

  // Declared types come first, then those of unrounded lets, then the targets'.
  void infer_types(TypeBindings& types) const {
    std::vector<Operand> in_order;
    for (const bool unrounded : {false, true}) {
      std::ranges::copy_if(inputs_, std::back_inserter(in_order),
                           [&](const Operand& input) { return is_unrounded(tensor(input)) == unrounded; });
    }
    in_order.insert(in_order.end(), targets_.begin(), targets_.end());
    for (const Operand& operand : in_order) {
      const size_t id = operand.parameter;
      const size_t inputs = syntax().inputs.size();
      const std::string_view type = (id < inputs ? syntax().inputs[id] : syntax().outputs[id - inputs]).type.text;
      const auto is_it = [&](const ast::TypeParameter& parameter) {
        return parameter.name.text == type && !parameter.is_constant();
      };
      if (std::ranges::any_of(syntax().type_parameters, is_it)) types.emplace(type, tensor(operand).type);
    }
  }

  void bind_size(const ast::Expr& argument) {
    const std::string_view name = argument.word.text;
    const auto size = std::ranges::find(callee_.sizes, name);
    if (size == callee_.sizes.end()) {
      std::vector<std::string> known = callee_.sizes;
      for (const ast::TypeParameter& parameter : syntax().type_parameters) known.emplace_back(parameter.name.text);
      const bool is_input =
          std::ranges::any_of(syntax().inputs, [&](const ast::Parameter& input) { return input.name.text == name; });
      scope_.fail(argument.word.span,
                  is_input ? fmt::format("`{}` is given twice", name)
                           : fmt::format("`{}` has no size, type parameter or constant `{}`", callee_.name, name),
                  is_input || known.empty() ? "remove it" : choose_from(name, known));
    }
    const ir::Expr value = check_integer(scope_, argument.operands[0], "a size");
    check_dimension(scope_, argument.operands[0], value, 0);
    binding_.sizes[size - callee_.sizes.begin()] = value;
  }

  void match_shapes(const std::vector<const ast::Expr*>& named_sizes) {
    binding_.sizes.resize(callee_.sizes.size());
    for (const ast::Expr* argument : named_sizes) bind_size(*argument);
    std::vector<DimensionPair> pairs;
    for (const Operand& operand : operands()) {
      // The inputs have the first say.
      if (!targets_.empty() && operand.parameter == targets_[0].parameter) solve_sizes(pairs, binding_.sizes);
      const size_t rank = declared(operand).shape.size();
      if (tensor(operand).shape.size() != rank) {
        scope_.fail(
            operand.span,
            fmt::format("{} has rank {}, but this has rank {}", describe(operand), rank, tensor(operand).shape.size()),
            "reshape it with a `let`, as in `let flat[i < m * n] = x[i / n, i % n]`");
      }
      for (size_t axis = 0; axis < rank; ++axis)
        pairs.push_back({declared(operand).shape[axis], tensor(operand).shape[axis]});
    }
    solve_sizes(pairs, binding_.sizes);
    for (size_t size = 0; size < callee_.sizes.size(); ++size) {
      if (!binding_.sizes[size]) {
        scope_.fail(call_.span,
                    fmt::format("the arguments do not fix the size `{}` of `{}`", callee_.sizes[size], callee_.name),
                    fmt::format("give it by name, as in `{}(..., {} = 4)`", callee_.name, callee_.sizes[size]));
      }
      scope_.limit_expansion(call_.span, binding_.sizes[size]);
    }
    for (const Operand& operand : operands()) {
      for (size_t axis = 0; axis < declared(operand).shape.size(); ++axis) match_axis(operand, axis);
    }
  }

  void match_axis(const Operand& operand, size_t axis) {
    const ir::Expr& dimension = declared(operand).shape[axis];
    const ir::Expr wanted = ir::in_caller(binding_, dimension);
    const ir::Expr given = tensor(operand).shape[axis];
    scope_.limit_expansion(call_.span, wanted);
    if (plainly_differ(wanted, given, scope_.op.sizes.size())) {
      scope_.fail(operand.span,
                  fmt::format("axis {} of {} has {} elements here, but this has {}", axis, describe(operand),
                              ir::to_string(scope_.op, wanted), ir::to_string(scope_.op, given)),
                  "give both one size, or pass a `let` of the shape that is needed");
    }
    if (!constant_of(wanted) || !constant_of(given))
      ir::require(scope_.op, {given, wanted, fmt::format("for axis {} of {}", axis, describe(operand))});
    if (!dimension->operands.empty() && !constant_of(dimension)) binding_.dimensions.emplace(dimension, given);
  }

  // A copy, where the callee needs another type, or changes the same tensor under another name.
  int passed(const Operand& input) {
    const ir::Tensor given = tensor(input);
    const ir::Tensor& parameter = declared(input);
    const bool is_written = parameter.role == Role::InOut;
    if (given.type != parameter.type &&
        (is_written || !is_unrounded(given) || !converts_by_itself(given.type, parameter.type))) {
      scope_.fail(input.span,
                  fmt::format("{} holds {} here, but this holds {}", describe(input), name_of(parameter.type),
                              name_of(given.type)),
                  is_written ? "give both one type"
                             : fmt::format("give both one type, or pass a converted copy: `let t[...] = {}({}[...])`",
                                           name_of(parameter.type), given.name));
    }
    const bool changes = std::ranges::any_of(inputs_, [&](const Operand& other) {
      return &other != &input && other.tensor == input.tensor && declared(other).role == Role::InOut;
    });
    if (changes && is_written)
      scope_.fail(input.span, fmt::format("`{}` is passed as two `inout` tensors", given.name),
                  "pass a copy for one of them");
    if (!changes && given.type == parameter.type) return input.tensor;
    const int copy = scope_.op.add_tensor({local_name(parameter), Role::Let, parameter.type, given.shape});
    const std::vector<ir::Loop> loops = loops_over(scope_, copy);
    const ir::Expr element = ir::read(input.tensor, given.type, ir::indices_of(loops));
    define(scope_, copy, loops,
           element->type == ir::value_type(parameter.type) ? element : ir::cast(parameter.type, element));
    return copy;
  }

  ir::Expr scalar_of(const ast::Expr& argument, const ir::Tensor& parameter) {
    const Value value = check_expression(scope_, argument);
    if (!converts_by_itself(value.type(), parameter.type)) {
      scope_.fail(argument.span,
                  fmt::format("`{}` of `{}` holds {}, but this is {}", parameter.name, callee_.name,
                              name_of(parameter.type), is_float(value.type()) ? "a float" : "an integer"),
                  fmt::format("convert it with `{}(...)`", name_of(parameter.type)));
    }
    const auto constant = is_integer(parameter.type) ? constant_of(value.expr) : std::nullopt;
    if (constant) {
      const auto [lowest, highest] = plan::integer_limits(parameter.type);
      return ir::integer(std::clamp(*constant, lowest, highest));
    }
    const bool has_type = value.expr->op == ir::Op::Scalar && scope_.op.tensors[value.expr->id].type == parameter.type;
    ir::Expr rounded = has_type ? value.expr : cast_to(scope_, parameter.type, value).expr;
    if (is_small_constant(rounded)) return rounded;
    // The callee may change what it reads.
    const int let = scope_.op.add_tensor({local_name(parameter), Role::Let, rounded->type});
    define(scope_, let, {}, rounded);
    return ir::read(let, rounded->type, {});
  }

  int place_result(size_t output) {
    const int parameter = static_cast<int>(syntax().inputs.size() + output);
    ir::Tensor result = callee_.tensors[parameter];
    if (!targets_.empty() && tensor(targets_[output]).type == result.type &&
        scope_.unwritten_outputs.erase(targets_[output].tensor) > 0) {
      return binding_.tensors[parameter] = targets_[output].tensor;
    }
    result.name = local_name(result);
    result.role = Role::Let;
    for (ir::Expr& extent : result.shape) extent = ir::in_caller(binding_, extent);
    return binding_.tensors[parameter] = scope_.op.add_tensor(std::move(result));
  }

  void check_limits(size_t first_tensor, size_t first_statement) {
    const ir::Operator& op = scope_.op;
    if (op.statements.size() > kMaxStatements) {
      scope_.fail(call_.span,
                  fmt::format("with its calls written out, `{}` has more statements than the limit of {}", op.name,
                              kMaxStatements),
                  "split the operator");
    }
    for (size_t id = first_tensor; id < op.tensors.size(); ++id) {
      for (const ir::Expr& extent : op.tensors[id].shape) {
        scope_.limit_expansion(call_.span, extent);
        if (!ir::as_condition(op.tensors[id])) check_length(scope_, call_.span, extent);
      }
    }
    for (size_t i = first_statement; i < op.statements.size(); ++i) {
      for (const ir::Expr& expr : op.statements[i].expressions()) scope_.limit_expansion(call_.span, expr);
    }
  }

  Scope& scope_;
  const ast::Expr& call_;
  const Definition& definition_;
  std::vector<Operand> targets_;
  std::vector<Operand> inputs_;
  ir::Operator callee_;
  ir::Call binding_;
};

std::vector<ast::Word> result_names(const Scope& scope, const ast::Statement& statement, const ast::Operator& callee) {
  std::vector<ast::Word> names = statement.more_targets;
  if (statement.kind != ast::Statement::Kind::Call) names.insert(names.begin(), statement.target.word);
  if (names.size() == callee.outputs.size()) return names;
  std::vector<std::string_view> outputs;
  outputs.reserve(callee.outputs.size());
  for (const ast::Parameter& output : callee.outputs) outputs.push_back(output.name.text);
  scope.fail(statement.value.span,
             fmt::format("`{}` gives {} result{}, not {}", callee.name.text, outputs.size(),
                         outputs.size() == 1 ? "" : "s", names.size()),
             outputs.empty() ? fmt::format("write `{}(...)` by itself", callee.name.text)
                             : fmt::format("write `let {} = {}(...)`", fmt::join(outputs, ", "), callee.name.text));
}

void name_results(Scope& scope, const std::vector<ast::Word>& names, const std::vector<int>& results) {
  for (size_t i = 0; i < names.size(); ++i) {
    scope.name_tensor(names[i], results[i]);
    const ir::Tensor& tensor = scope.op.tensors[results[i]];
    if (tensor.shape.empty()) scope.declare_value(names[i], {ir::read(results[i], tensor.type, {})}, "a `let`");
  }
}

}  // namespace

bool is_call_of_operator(const Scope& scope, const ast::Statement& statement) {
  const ast::Expr& value = statement.value;
  const bool is_bare = statement.kind == ast::Statement::Kind::Call;
  const bool takes_tensors =
      is_bare || (statement.kind != ast::Statement::Kind::For && statement.target.kind == Kind::Name);
  if (takes_tensors && called_operator(scope, value)) return true;
  // An unknown name is the likelier mistake than a missing index.
  if (takes_tensors && value.kind == Kind::Call) called_function(scope, value.word);
  if (!is_bare && statement.more_targets.empty()) return false;
  scope.fail(value.span,
             is_bare ? "a function's value must be stored" : "only a call of an operator gives several results",
             "write `let t[i < n] = e` or `y[i] = e`, one for each value");
}

void check_call(Scope& scope, const ast::Statement& statement) {
  const ast::Operator& callee = *called_operator(scope, statement.value)->op;
  const std::vector<ast::Word> names = result_names(scope, statement, callee);
  if (statement.kind != ast::Statement::Kind::Plain)
    return name_results(scope, names, CallChecker(scope, statement.value).run());

  std::vector<Operand> targets;
  for (const ast::Word& name : names) {
    const int tensor = writable_tensor(scope, name);
    if (std::ranges::count(targets, tensor, &Operand::tensor) > 0)
      scope.fail(name.span, fmt::format("`{}` is given two results", name.text), "give each its own tensor");
    targets.push_back({static_cast<int>(callee.inputs.size() + targets.size()), tensor, name.span});
  }
  const std::vector<int> results = CallChecker(scope, statement.value, targets).run();
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] == targets[i].tensor) continue;
    const std::vector<ir::Loop> loops = loops_over(scope, targets[i].tensor);
    store_everywhere(scope, statement, targets[i].tensor, loops,
                     {ir::read(results[i], scope.op.tensors[results[i]].type, ir::indices_of(loops))});
  }
}

}  // namespace tilewright::language
