#include "compiler/language/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/ir/spelling.h"
#include "compiler/language/suggest.h"

namespace tilewright::language {
namespace {

using ir::Op;
using Kind = ast::Expr::Kind;

const char* describe(ElementType type) {
  if (type == ElementType::Bool) return "a boolean";
  return is_float(type) ? "a float" : "an integer";
}

template <typename Number>
Number parse_number(const Scope& scope, ast::Word word, const char* cure) {
  Number number{};
  if (std::from_chars(word.text.data(), word.text.data() + word.text.size(), number).ec != std::errc{}) {
    scope.fail(word.span, "this number is out of range", cure);
  }
  return number;
}

ir::Expr check_condition(Scope& scope, const ast::Expr& expr) {
  const Value value = check_expression(scope, expr);
  if (value.type() != ElementType::Bool) {
    scope.fail(expr.span, fmt::format("a condition must be a boolean, but this is {}", describe(value.type())),
               "compare it, as in `x != 0`");
  }
  return value.expr;
}

Value check_read(Scope& scope, const ast::Expr& expr) {
  const int tensor = scope.tensor_named(expr.word);
  check_rank(scope, expr, tensor);
  if (scope.unwritten_outputs.contains(tensor)) {
    scope.fail(expr.span, fmt::format("the output `{}` is read before a statement defines it", expr.word.text),
               "define it first; an element that depends on earlier ones needs `for i < n: ...`");
  }
  std::vector<ir::Expr> indices;
  indices.reserve(expr.operands.size());
  for (const ast::Expr& index : expr.operands) indices.push_back(check_integer(scope, index, "an index"));
  return {ir::read(tensor, scope.op.tensors[tensor].type, std::move(indices))};
}

Value check_name(Scope& scope, const ast::Expr& expr) {
  if (const Value* value = scope.find_value(expr.word.text)) return *value;
  if (!scope.find_tensor(expr.word.text)) scope.fail_unknown_value(expr.word);
  return check_read(scope, expr);
}

Value combine(const Scope& scope, Op op, Value a, Value b) {
  if (op == Op::Pow) a = as_float(a);
  unify(a, b);
  if (ir::is_comparison(op)) return {ir::binary(op, settle(scope, a), settle(scope, b))};
  return {ir::binary(op, a.expr, b.expr), a.adaptable};
}

Value negate(const Value& value) {
  if (value.expr->op == Op::Real) return {ir::real(-value.expr->real, value.type()), value.adaptable};
  if (value.expr->op == Op::Integer) return {ir::integer(-value.expr->integer)};
  return {ir::unary(Op::Neg, value.expr), value.adaptable};
}

Value check_operator(Scope& scope, const ast::Expr& expr) {
  const std::string_view symbol = expr.word.text;
  if (symbol == "not") return {ir::unary(Op::Not, check_condition(scope, expr.operands[0]))};
  if (symbol == "and" || symbol == "or") {
    const ir::Expr left = check_condition(scope, expr.operands[0]);
    return {ir::binary(symbol == "and" ? Op::And : Op::Or, left, check_condition(scope, expr.operands[1]))};
  }
  const Value left = check_expression(scope, expr.operands[0]);
  if (expr.operands.size() == 1) return symbol == "-" ? negate(as_number(left)) : as_number(left);
  const Value right = check_expression(scope, expr.operands[1]);
  if (symbol == ">") return combine(scope, Op::Less, right, left);
  if (symbol == ">=") return combine(scope, Op::LessEqual, right, left);
  return combine(scope, ir::find_spelling(ir::Form::Infix, symbol)->op, left, right);
}

Value cast_to(const Scope& scope, ElementType type, const Value& value) {
  if (type == ElementType::Bool) {
    return value.type() == type ? value : combine(scope, Op::NotEqual, value, {ir::integer(0)});
  }
  if (!is_float(type)) return {ir::cast(type, settle(scope, as_number(value)))};
  const Value real = as_float(value);
  return {ir::cast(type, real.adaptable ? convert(real, ir::value_type(type)) : real.expr)};
}

Value check_where(Scope& scope, const ast::Expr& expr) {
  const ir::Expr condition = check_condition(scope, expr.operands[0]);
  Value a = check_expression(scope, expr.operands[1]);
  Value b = check_expression(scope, expr.operands[2]);
  if (a.type() != ElementType::Bool || b.type() != ElementType::Bool) unify(a, b);
  return {ir::where(condition, a.expr, b.expr), a.adaptable};
}

[[noreturn]] void fail_unknown_function(const Scope& scope, ast::Word name) {
  const std::string cause = fmt::format("unknown function `{}`", name.text);
  if (scope.find_tensor(name.text)) scope.fail(name.span, cause, "a tensor is read with square brackets");
  if (const std::string cure = stand_in_for_type(name.text); !cure.empty()) {
    scope.fail(name.span, fmt::format("unknown type `{}`", name.text), cure);
  }
  if (ir::find_spelling(ir::Form::Reduction, name.text)) {
    scope.fail(name.span, cause, fmt::format("a reduction names its indices: `{}[j < n](...)`", name.text));
  }
  scope.fail(name.span, cause, choose_from(name.text, ir::spellings_of(ir::Form::Function)) + ", or a type to cast to");
}

Value check_call(Scope& scope, const ast::Expr& expr) {
  const std::string_view name = expr.word.text;
  const ir::Spelling* function = ir::find_spelling(ir::Form::Function, name);
  const std::optional<ElementType> type = scope.find_type(name);
  if (!function && !type) fail_unknown_function(scope, expr.word);
  const size_t arity = type ? 1 : function->arity;
  if (expr.operands.size() != arity) {
    scope.fail(
        expr.span,
        fmt::format("`{}` takes {} argument{}, not {}", name, arity, arity == 1 ? "" : "s", expr.operands.size()),
        ir::find_spelling(ir::Form::Reduction, name)
            ? fmt::format("write `{0}(a, b)`, or over an index `{0}[j < n](...)`", name)
            : fmt::format("write `{}({})`", name, std::string_view("a, b, c").substr(0, 3 * arity - 2)));
  }
  if (arity == 3) return check_where(scope, expr);
  const Value first = check_expression(scope, expr.operands[0]);
  if (type) return cast_to(scope, *type, first);
  if (arity == 2) return combine(scope, function->op, first, check_expression(scope, expr.operands[1]));
  if (function->op == Op::Floor && !is_float(first.type())) return as_number(first);
  const Value operand = function->op == Op::Abs ? as_number(first) : as_float(first);
  return {ir::unary(function->op, operand.expr), operand.adaptable};
}

// Over several indices, it gives their row-major position.
ir::Expr arg_reduce(Scope& scope, const ast::Expr& expr, Op op, const std::vector<ir::Loop>& loops,
                    const ir::Expr& term) {
  for (size_t i = 0; i < loops.size(); ++i) {
    const ir::Expr& extent = loops[i].extent;
    if (extent->op == Op::Integer && extent->integer <= 0) {
      scope.fail(expr.ranges[i].bound.span, fmt::format("`{}` over nothing has no answer", expr.word.text),
                 "give it at least one element");
    }
    if (std::ranges::any_of(loops, [&](const ir::Loop& loop) { return ir::uses_index(extent, loop.index); })) {
      scope.fail(expr.ranges[i].bound.span, fmt::format("the indices of one `{}` must span a box", expr.word.text),
                 "use bounds that do not depend on each other, and mask the rest with `where`");
    }
  }
  if (loops.size() == 1) return ir::reduce(op, loops[0].index, loops[0].extent, term);

  const int flat = scope.op.add_index("flat");
  std::map<int, ir::Expr> coordinates;
  ir::Expr stride;
  for (size_t i = loops.size(); i-- > 0;) {
    ir::Expr extent = loops[i].extent;
    if (ir::may_be_negative(extent)) extent = ir::binary(Op::Max, extent, ir::integer(0));
    const ir::Expr quotient = stride ? ir::binary(Op::Div, ir::index(flat), stride) : ir::index(flat);
    coordinates[loops[i].index] = i == 0 ? quotient : ir::binary(Op::Mod, quotient, extent);
    stride = stride ? ir::binary(Op::Mul, extent, stride) : extent;
  }
  return ir::reduce(op, flat, stride, ir::substitute(term, coordinates));
}

// The type whose lowest or highest value a `max` or `min` of `term` gives over nothing.
ElementType limit_type(const Scope& scope, const ir::Expr& term) {
  if (term->type != ElementType::I64) return term->type;
  if (term->op == Op::Read) return scope.op.tensors[term->id].type;
  return term->op == Op::Cast ? term->cast_type : term->type;
}

Value check_reduction(Scope& scope, const ast::Expr& expr) {
  const ir::Spelling* reduction = ir::find_spelling(ir::Form::Reduction, expr.word.text);
  if (!reduction) {
    scope.fail(expr.word.span, fmt::format("unknown reduction `{}`", expr.word.text),
               choose_from(expr.word.text, ir::spellings_of(ir::Form::Reduction)));
  }
  const Op op = reduction->op;
  const std::vector<ir::Loop> loops = open_ranges(scope, expr.ranges);
  const Value term = check_expression(scope, expr.operands[0]);
  scope.close_indices(loops.size());
  if (ir::is_arg_reduction(op)) return {arg_reduce(scope, expr, op, loops, settle(scope, as_number(term)))};

  const bool is_extremum = op == Op::MaxOver || op == Op::MinOver;
  ir::Expr result = as_number(term).expr;
  const ElementType limits = is_extremum ? limit_type(scope, result) : result->type;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    ir::Node node = *ir::reduce(op, loop->index, loop->extent, result);
    node.cast_type = limits;
    result = ir::make(std::move(node));
  }
  if (is_extremum && term.type() == ElementType::Bool) return {ir::binary(Op::Less, ir::integer(0), result)};
  return {result, term.adaptable};
}

}  // namespace

Value check_expression(Scope& scope, const ast::Expr& expr) {
  switch (expr.kind) {
    case Kind::Integer:
      return {ir::integer(parse_number<int64_t>(scope, expr.word, "an integer is below 2^63; write a float instead"))};
    case Kind::Real:
      return {ir::real(parse_number<double>(scope, expr.word, "write 0.0 or `inf`"), ElementType::F64), true};
    case Kind::Boolean: return {ir::boolean(expr.word.text == "true")};
    case Kind::Name: return check_name(scope, expr);
    case Kind::Subscript: return check_read(scope, expr);
    case Kind::Call: return check_call(scope, expr);
    case Kind::Operator: return check_operator(scope, expr);
    case Kind::Reduction: break;
  }
  return check_reduction(scope, expr);
}

ir::Expr check_integer(Scope& scope, const ast::Expr& expr, const char* role) {
  const Value value = check_expression(scope, expr);
  if (value.type() != ElementType::I64) {
    scope.fail(expr.span, fmt::format("{} must be an integer, but this is {}", role, describe(value.type())),
               "convert it with `i64(...)`");
  }
  return value.expr;
}

void check_rank(const Scope& scope, const ast::Expr& access, int tensor) {
  const size_t rank = scope.op.tensors[tensor].shape.size();
  const size_t given = access.operands.size();
  if (given == rank) return;
  scope.fail(
      access.span,
      fmt::format("`{}` has rank {}, but is given {} {}", access.word.text, rank, given,
                  given == 1 ? "index" : "indices"),
      fmt::format("write `{}[{}]`", access.word.text, fmt::join(std::string_view("ijklpqrs").substr(0, rank), ", ")));
}

std::vector<ir::Loop> open_ranges(Scope& scope, const std::vector<ast::Range>& ranges) {
  std::vector<ir::Loop> loops;
  for (const ast::Range& range : ranges) {
    const ir::Expr extent = check_integer(scope, range.bound, "a bound");
    if (extent->op == Op::Integer && extent->integer > plan::kMaxExtent) {
      scope.fail(range.bound.span, fmt::format("this bound is above the limit of {}", plan::kMaxExtent),
                 "split the index in two");
    }
    loops.push_back({scope.open_index(range.index), extent});
  }
  return loops;
}

ir::Expr settle(const Scope& scope, const Value& value) {
  return value.adaptable ? convert(value, scope.default_float()) : value.expr;
}

}  // namespace tilewright::language
