#include "compiler/ir/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <unordered_map>

#include "compiler/ir/source_text.h"
#include "compiler/ir/spelling.h"

namespace tilewright::ir {
namespace {

// A subexpression of at most so many nodes is written out at each use.
constexpr int kMaxRepeatedNodes = 12;

std::string real_text(const Node& node) {
  const bool is_single = node.type == ElementType::F32;
  const auto single = static_cast<float>(node.real);
  std::string text = is_single && single == node.real ? fmt::format("{}", single) : fmt::format("{}", node.real);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return is_single ? text : fmt::format("f64({})", text);
}

enum class Style {
  Ir,
  Source,
  // A literal there would be `f64` unless it met an `f32`.
  SourceWithF64,
};

// Prints the expressions of one statement.
class Printer {
 public:
  Printer(const Operator& op, const std::vector<Expr>& roots, Style style = Style::Ir) : op_(op), style_(style) {
    for (const std::string& size : op.sizes) name_uses_[size] = 1;
    for (const Tensor& tensor : op.tensors) {
      if (tensor.role == Role::Scalar) name_uses_[tensor.name] = 1;
    }
    for (const Expr& root : roots) count_use(root);
  }

  std::string text(const Expr& expr, int least_precedence = 0) {
    if (style_ != Style::Ir) return source(expr, least_precedence);
    Usage& usage = usages_.at(expr);
    if (usage.count == 1 || usage.nodes <= kMaxRepeatedNodes) return written_out(expr, least_precedence);
    if (usage.label == 0) {
      const std::string definition = written_out(expr, 0);
      usage.label = static_cast<int>(definitions_.size()) + 1;
      definitions_.push_back(fmt::format("%{} = {}", usage.label, definition));
    }
    return fmt::format("%{}", usage.label);
  }

  std::string list(const std::vector<Expr>& exprs) {
    std::string result;
    for (const Expr& expr : exprs) result += (result.empty() ? "" : ", ") + text(expr);
    return result;
  }

  std::string ranges(const std::vector<Loop>& loops) {
    std::string result;
    for (const Loop& loop : loops) {
      result += (result.empty() ? "" : ", ") + index_name(loop.index);
      result += " < " + text(loop.extent, find_spelling(Op::BitOr)->precedence);
    }
    return result;
  }

  std::string with_definitions(std::string main) const {
    for (const std::string& definition : definitions_) main += "\n    with " + definition;
    return main;
  }

 private:
  struct Usage {
    int count = 0;
    int nodes = 1;  // Counted only until there are too many to repeat.
    int label = 0;
  };

  int count_use(const Expr& expr) {
    Usage& usage = usages_[expr];
    if (usage.count++ > 0) return usage.nodes;
    for (const Expr& operand : expr->operands) {
      usage.nodes = std::min(usage.nodes + count_use(operand), kMaxRepeatedNodes + 1);
    }
    return usage.nodes;
  }

  // Where the language would make something else of what `written_out` gives.
  std::string source(const Expr& expr, int least_precedence) {
    if (expr->op == Op::Integer && expr->integer == INT64_MIN) return "0x8000000000000000";
    if (expr->op == Op::Real && expr->type == ElementType::F32) {
      // A literal is read as a double, and then rounded.
      std::string literal = real_text(*expr);
      if (static_cast<float>(std::strtod(literal.c_str(), nullptr)) != expr->real)
        literal = fmt::format("{:.17e}", expr->real);
      return style_ == Style::SourceWithF64 ? fmt::format("f32({})", literal) : literal;
    }
    if (expr->op == Op::Cast && expr->cast_type == ElementType::BF16 && expr->operands[0]->type == ElementType::I64)
      return fmt::format("bf16(f64({}))", text(expr->operands[0]));
    if ((expr->op != Op::MaxOver && expr->op != Op::MinOver) || expr->type != ElementType::I64)
      return written_out(expr, least_precedence);
    // Over nothing, it gives a limit of its term's type.
    Expr term = cast(expr->cast_type, expr->term());
    if (expr->cast_type == expr->type && (term->op == Op::Read || term->op == Op::Cast))
      term = binary(Op::Add, term, integer(0));
    return written_out(with_operands(expr, {expr->extent(), term}), least_precedence);
  }

  // A second index called `j` prints as `j'2`.
  const std::string& index_name(int id) {
    std::string& name = index_names_[id];
    if (name.empty() && style_ != Style::Ir) {
      constexpr std::string_view kLetters = "ijklpqrsuv";
      const size_t place = index_names_.size() - 1;
      name = place < kLetters.size() ? std::string(1, kLetters[place]) : fmt::format("i{}", place);
    } else if (name.empty()) {
      const int uses = ++name_uses_[op_.index_names.at(id)];
      name = uses == 1 ? op_.index_names[id] : fmt::format("{}'{}", op_.index_names[id], uses);
    }
    return name;
  }

  std::string written_out(const Expr& expr, int least_precedence) {
    switch (expr->op) {
      case Op::Integer:
        return expr->type == ElementType::Bool ? fmt::to_string(expr->integer != 0) : fmt::to_string(expr->integer);
      case Op::Real: return real_text(*expr);
      case Op::Size: return op_.sizes.at(expr->id);
      case Op::Index: return index_name(expr->id);
      case Op::Scalar: return op_.tensors.at(expr->id).name;
      case Op::Read: return fmt::format("{}[{}]", op_.tensors.at(expr->id).name, list(expr->operands));
      case Op::Cast: return fmt::format("{}({})", name_of(expr->cast_type), list(expr->operands));
      default: break;
    }
    const Spelling& spelling = *find_spelling(expr->op);
    std::string result = operation(expr, spelling);
    return spelling.precedence < least_precedence ? "(" + result + ")" : result;
  }

  std::string operation(const Expr& expr, const Spelling& spelling) {
    switch (spelling.form) {
      case Form::Prefix: return std::string(spelling.text) + text(expr->operands[0], spelling.precedence);
      case Form::Function: return fmt::format("{}({})", spelling.text, list(expr->operands));
      case Form::Infix: {
        const std::string left = text(expr->operands[0], spelling.precedence + is_comparison(expr->op));
        return fmt::format("{} {} {}", left, spelling.text, text(expr->operands[1], spelling.precedence + 1));
      }
      case Form::Reduction: break;
    }
    const std::string range = ranges({{expr->id, expr->extent()}});
    return fmt::format("{}[{}]({})", spelling.text, range, list({expr->operands.begin() + 1, expr->operands.end()}));
  }

  const Operator& op_;
  Style style_;
  ExprMap<Usage> usages_;
  std::vector<std::string> definitions_;
  std::map<int, std::string> index_names_;
  std::map<std::string, int> name_uses_;
};

std::string declaration(const Operator& op, const Tensor& tensor, Style style) {
  const char* qualifier = tensor.role == Role::Const ? "const " : tensor.role == Role::InOut ? "inout " : "";
  std::string text = fmt::format("{}: {}{}", tensor.name, qualifier, name_of(tensor.type));
  if (tensor.role == Role::Scalar) return text;
  Printer printer(op, tensor.shape, style);
  return printer.with_definitions(fmt::format("{}[{}]", text, printer.list(tensor.shape)));
}

std::string statement_text(const Operator& op, const Statement& statement, Style style) {
  Printer printer(op, statement.expressions(), style);
  const Tensor& target = op.tensors.at(statement.target);
  std::string text = printer.ranges(statement.loops);
  Expr value = statement.value;
  if (statement.kind != Statement::Kind::Define) {
    text = fmt::format("for {}: {}[{}] {} ", text, target.name, printer.list(statement.indices),
                       statement.kind == Statement::Kind::Assign ? "=" : "+=");
  } else if (style == Style::Ir) {
    text = fmt::format("{}[{}] = ", target.name, text);
  } else if (target.role == Role::Let) {
    text = fmt::format("let {}[{}] = ", target.name, text);
    value = cast(target.type, value);
  } else {
    text = fmt::format("{}[{}] = ", target.name, printer.list(statement.indices));
    // The store rounds.
    if (value->op == Op::Cast && value->cast_type == target.type && is_float(target.type))
      value = Expr(value->operands[0]);
  }
  return printer.with_definitions(text + printer.text(value));
}

std::string operator_text(const Operator& op, Style style) {
  std::vector<std::string> types, inputs, outputs;
  std::string body;
  types.reserve(op.type_arguments.size());
  for (const auto& [name, type] : op.type_arguments) types.push_back(fmt::format("{} = {}", name, name_of(type)));
  for (const auto& [name, value] : op.constant_arguments) types.push_back(fmt::format("{} = {}", name, value));
  for (const Tensor& tensor : op.tensors) {
    if (tensor.role == Role::Let) {
      if (style == Style::Ir) body += fmt::format("  let {}\n", declaration(op, tensor, style));
    } else {
      (tensor.role == Role::Output ? outputs : inputs).push_back(declaration(op, tensor, style));
    }
  }
  for (const Statement& statement : op.statements) body += fmt::format("  {}\n", statement_text(op, statement, style));
  return fmt::format("op {}{}({}){} {{\n{}}}\n", op.name,
                     types.empty() ? "" : fmt::format("<{}>", fmt::join(types, ", ")), fmt::join(inputs, ", "),
                     outputs.empty() ? "" : fmt::format(" -> ({})", fmt::join(outputs, ", ")), body);
}

}  // namespace

std::string to_string(const Operator& op, const Expr& expr) {
  Printer printer(op, {expr});
  return printer.with_definitions(printer.text(expr));
}

std::string to_string(const Operator& op, const Statement& statement) {
  return statement_text(op, statement, Style::Ir);
}
std::string to_string(const Operator& op) { return operator_text(op, Style::Ir); }

std::string source_text(const Operator& op) {
  bool has_f64 = std::ranges::count(op.tensors, ElementType::F64, &Tensor::type) > 0;
  for (const Statement& statement : op.statements)
    for_each_node(statement, [&](const Expr& expr) { has_f64 = has_f64 || expr->type == ElementType::F64; });
  return operator_text(op, has_f64 ? Style::SourceWithF64 : Style::Source);
}

}  // namespace tilewright::ir
