#include "compiler/language/value.h"

#include <utility>

namespace tilewright::language {
namespace {

ir::Expr narrow_to_f32(const ir::Expr& expr) {
  // Conditions and integers inside an adaptable float have their types already.
  if (expr->type != ElementType::F64) return expr;
  ir::Node node = *expr;
  node.type = ElementType::F32;
  if (node.cast_type == ElementType::F64) node.cast_type = ElementType::F32;
  node.real = static_cast<float>(node.real);
  for (ir::Expr& operand : node.operands) operand = narrow_to_f32(operand);
  return ir::make(std::move(node));
}

}  // namespace

ir::Expr convert(const Value& value, ElementType to) {
  if (value.adaptable && to == ElementType::F32) return narrow_to_f32(value.expr);
  if (value.expr->op != ir::Op::Integer) return ir::cast(to, value.expr);
  const int64_t literal = value.expr->integer;
  return to == ElementType::F32 ? ir::real(static_cast<float>(literal), to) : ir::number(literal, to);
}

Value as_number(const Value& value) {
  return value.type() == ElementType::Bool ? Value{convert(value, ElementType::I64)} : value;
}

Value as_float(const Value& value) {
  return is_float(value.type()) ? value : Value{convert(value, ElementType::F64), true};
}

void unify(Value& a, Value& b) {
  if (!is_float(a.type()) && !is_float(b.type())) {
    a = as_number(a);
    b = as_number(b);
    return;
  }
  a = as_float(a);
  b = as_float(b);
  if (a.adaptable && b.adaptable) return;
  const auto is_f64 = [](const Value& value) { return !value.adaptable && value.type() == ElementType::F64; };
  const ElementType type = is_f64(a) || is_f64(b) ? ElementType::F64 : ElementType::F32;
  a = {convert(a, type)};
  b = {convert(b, type)};
}

}  // namespace tilewright::language
