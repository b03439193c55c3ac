#include "runtime/plan/describe.h"

#include "runtime/error.h"

namespace tilewright::plan {
namespace {

using runtime::concat;

std::string describe_formula(const Formula& formula, const Signature& signature, bool is_operand) {
  using Kind = Formula::Kind;
  if (formula.kind == Kind::Constant) return concat(formula.value);
  if (formula.kind == Kind::Size) return signature.sizes[formula.value];

  constexpr std::string_view kSymbols[] = {"+", "-", "*", "/", "%", "min", "max", "<", "=="};
  const std::string_view symbol = kSymbols[static_cast<int>(formula.kind) - static_cast<int>(Kind::Add)];
  const bool is_call = formula.kind == Kind::Min || formula.kind == Kind::Max;
  const std::string a = describe_formula(formula.operands[0], signature, !is_call);
  const std::string b = describe_formula(formula.operands[1], signature, !is_call);
  if (is_call) return concat(symbol, "(", a, ", ", b, ")");
  const std::string text = concat(a, " ", symbol, " ", b);
  return is_operand ? concat("(", text, ")") : text;
}

}  // namespace

std::string describe_shape(const Parameter& parameter, const Signature& signature) {
  std::string text;
  for (const Formula& extent : parameter.shape) runtime::add_to_list(text, describe_formula(extent, signature, false));
  return text;
}

std::string describe(const Parameter& parameter, const Signature& signature) {
  const std::string text = concat(parameter.name, ": ", name_of(parameter.type));
  return parameter.role == Role::Scalar ? text : concat(text, "[", describe_shape(parameter, signature), "]");
}

std::string describe_sizes(std::span<const int64_t> sizes, const Signature& signature) {
  std::string text;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] >= 0) runtime::add_to_list(text, concat(signature.sizes[i], "=", sizes[i]), ",");
  }
  return text;
}

std::string describe_extents(std::span<const int64_t> extents) {
  std::string text;
  for (const int64_t extent : extents) runtime::add_to_list(text, concat(extent));
  return concat("[", text, "]");
}

}  // namespace tilewright::plan
