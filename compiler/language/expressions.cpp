#include "compiler/language/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/ir/spelling.h"
#include "compiler/language/functions.h"
#include "compiler/language/reductions.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::language {
namespace {

using ir::Op;
using Kind = ast::Expr::Kind;

const char* describe(ElementType type) {
  if (type == ElementType::Bool) return "a boolean";
  return is_float(type) ? "a float" : "an integer";
}

template <typename Number, typename... Base>
Number parse_number(const Scope& scope, ast::Word word, const char* cure, Base... base) {
  Number number{};
  if (std::from_chars(word.text.data(), word.text.data() + word.text.size(), number, base...).ec != std::errc{}) {
    scope.fail(word.span, "this number is out of range", cure);
  }
  return number;
}

int64_t parse_integer(const Scope& scope, ast::Word word) {
  if (word.text.find_first_of("xX") == std::string_view::npos) {
    return parse_number<int64_t>(scope, word, "an integer is below 2^63; write a float instead");
  }
  word.text.remove_prefix(2);
  return static_cast<int64_t>(parse_number<uint64_t>(scope, word, "an integer has at most 16 hexadecimal digits", 16));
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
  if (value.expr->op == Op::Integer) return {ir::integer(plan::wrapping_sub(0, value.expr->integer))};
  return {ir::unary(Op::Neg, value.expr), value.adaptable};
}

// Shifts and masks of indices and sizes become arithmetic, which can be a dimension, and which the planner can bound.
ir::Expr as_arithmetic(Op op, const ir::Expr& a, const ir::Expr& b) {
  const std::optional<int64_t> constant = constant_of(b);
  if (!constant || *constant < 0 || ir::any_node(a, [](const ir::Expr& part) { return part->op == Op::Read; }))
    return nullptr;
  if (op == Op::BitAnd && *constant < INT64_MAX && std::has_single_bit<uint64_t>(*constant + 1)) {
    return ir::binary(Op::Mod, a, ir::integer(*constant + 1));
  }
  if ((op != Op::ShiftLeft && op != Op::ShiftRight) || *constant > 62) return nullptr;
  return ir::binary(op == Op::ShiftLeft ? Op::Mul : Op::Div, a, ir::integer(int64_t{1} << *constant));
}

Value combine_bits(const Scope& scope, const ast::Expr& expr, Op op, const Value& left, const Value& right) {
  if (is_float(left.type()) || is_float(right.type())) {
    scope.fail(expr.operands[is_float(left.type()) ? 0 : 1].span,
               fmt::format("`{}` takes integers, but this is a float", expr.word.text),
               op == Op::BitXor ? "a power is `pow(a, b)`; for bits, convert it with `i64(...)`"
                                : "convert it with `i64(...)`; conditions are joined by `and` and `or`");
  }
  if (left.type() == ElementType::Bool && right.type() == ElementType::Bool) {
    if (op == Op::BitXor) return combine(scope, Op::NotEqual, left, right);
    if (op == Op::BitAnd || op == Op::BitOr)
      return {ir::binary(op == Op::BitAnd ? Op::And : Op::Or, left.expr, right.expr)};
  }
  const ir::Expr a = as_number(left).expr;
  const ir::Expr b = as_number(right).expr;
  const ir::Expr arithmetic = op == Op::BitAnd && !constant_of(b) ? as_arithmetic(op, b, a) : as_arithmetic(op, a, b);
  return {arithmetic ? arithmetic : ir::binary(op, a, b)};
}

Value complement(const Scope& scope, const ast::Expr& expr, const Value& value) {
  if (value.type() != ElementType::I64) {
    scope.fail(expr.operands[0].span, fmt::format("`~` takes an integer, but this is {}", describe(value.type())),
               "convert it with `i64(...)`; the opposite of a condition is `not`");
  }
  if (value.expr->op == Op::Integer) return {ir::integer(~value.expr->integer)};
  return {ir::binary(Op::Sub, ir::integer(-1), value.expr)};
}

Value check_operator(Scope& scope, const ast::Expr& expr) {
  const std::string_view symbol = expr.word.text;
  if (symbol == "not") return {ir::unary(Op::Not, check_condition(scope, expr.operands[0]))};
  if (symbol == "and" || symbol == "or") {
    const ir::Expr left = check_condition(scope, expr.operands[0]);
    return {ir::binary(symbol == "and" ? Op::And : Op::Or, left, check_condition(scope, expr.operands[1]))};
  }
  const Value left = check_expression(scope, expr.operands[0]);
  if (symbol == "~") return complement(scope, expr, left);
  if (expr.operands.size() == 1) return symbol == "-" ? negate(as_number(left)) : as_number(left);
  const Value right = check_expression(scope, expr.operands[1]);
  if (symbol == ">") return combine(scope, Op::Less, right, left);
  if (symbol == ">=") return combine(scope, Op::LessEqual, right, left);
  const Op op = ir::find_spelling(ir::Form::Infix, symbol)->op;
  return ir::is_bitwise(op) ? combine_bits(scope, expr, op, left, right) : combine(scope, op, left, right);
}

Value check_where(Scope& scope, const ast::Expr& expr) {
  const ir::Expr condition = check_condition(scope, expr.operands[0]);
  Value a = check_expression(scope, expr.operands[1]);
  Value b = check_expression(scope, expr.operands[2]);
  if (a.type() != ElementType::Bool || b.type() != ElementType::Bool) unify(a, b);
  return {ir::where(condition, a.expr, b.expr), a.adaptable};
}

Value apply(const Scope& scope, Op op, const Value& value) {
  if (op == Op::Tf32) return {ir::unary(op, cast_to(scope, ElementType::F32, value).expr)};
  if ((op == Op::Floor || op == Op::Round) && !is_float(value.type())) return as_number(value);
  const Value operand = op == Op::Abs ? as_number(value) : as_float(value);
  return {ir::unary(op, operand.expr), operand.adaptable};
}

Value check_call(Scope& scope, const ast::Expr& expr) {
  if (const Definition* callee = called_function(scope, expr.word)) return expand_function(scope, expr, *callee);
  const std::string_view name = expr.word.text;
  const ir::Spelling* function = ir::find_spelling(ir::Form::Function, name);
  const std::optional<ElementType> type = scope.find_type(name);
  const auto is_whole_tensor = [&](const ast::Expr& argument) {
    const auto tensor = argument.kind == Kind::Name && !scope.find_value(argument.word.text)
                            ? scope.find_tensor(argument.word.text)
                            : std::nullopt;
    return tensor && !scope.op.tensors[*tensor].shape.empty();
  };
  if (std::ranges::any_of(expr.operands, is_whole_tensor) && scope.names.owner->file->definitions.contains(name)) {
    scope.fail(expr.word.span,
               fmt::format("`{}` here means the language's function, which takes no whole tensor", name),
               "give the tensor its indices; to call your operator, rename it");
  }
  const size_t arity = type || !function ? 1 : function->arity;
  if (expr.operands.size() != arity) {
    scope.fail(
        expr.span,
        fmt::format("`{}` takes {} argument{}, not {}", name, arity, arity == 1 ? "" : "s", expr.operands.size()),
        ir::find_spelling(ir::Form::Reduction, name)
            ? fmt::format("write `{0}(a, b)`, or over an index `{0}[j < n](...)`", name)
            : fmt::format("write `{}({})`", name, std::string_view("a, b, c").substr(0, 3 * arity - 2)));
  }
  if (arity == 3) return check_where(scope, expr);
  if (arity == 2 && function->op == Op::Random) {
    const ir::Expr seed = check_integer(scope, expr.operands[0], "a seed");
    return {ir::binary(Op::Random, seed, check_integer(scope, expr.operands[1], "a counter"))};
  }
  const Value first = check_expression(scope, expr.operands[0]);
  if (type) return cast_to(scope, *type, first);
  if (arity == 2) return combine(scope, function->op, first, check_expression(scope, expr.operands[1]));
  if (function) return apply(scope, function->op, first);
  if (!is_float(first.type())) return name == "ceil" ? as_number(first) : Value{ir::boolean(false)};
  return name == "ceil" ? negate(apply(scope, Op::Floor, negate(first))) : combine(scope, Op::NotEqual, first, first);
}

}  // namespace

Value check_expression(Scope& scope, const ast::Expr& expr) {
  scope.count_steps(expr.span, 1);
  switch (expr.kind) {
    case Kind::Named:
      scope.fail(expr.span, "only an operator takes arguments by name",
                 "give the arguments in order; a comparison is `==`");
    case Kind::Integer: return {ir::integer(parse_integer(scope, expr.word))};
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

Value cast_to(const Scope& scope, ElementType type, const Value& value) {
  if (type == ElementType::Bool) {
    return value.type() == type ? value : combine(scope, Op::NotEqual, value, {ir::integer(0)});
  }
  if (!is_float(type)) return {ir::cast(type, settle(scope, as_number(value)))};
  const Value real = as_float(value);
  return {ir::cast(type, real.adaptable ? convert(real, ir::value_type(type)) : real.expr)};
}

std::optional<int64_t> constant_of(const ir::Expr& expr) {
  const auto is_size = [](const ir::Expr& part) { return part->op == Op::Size; };
  return ir::is_size_expr(expr) && !ir::any_node(expr, is_size) ? ir::try_evaluate_size(expr, {}) : std::nullopt;
}

ir::Expr settle(const Scope& scope, const Value& value) {
  return value.adaptable ? convert(value, scope.default_float()) : value.expr;
}

}  // namespace tilewright::language
