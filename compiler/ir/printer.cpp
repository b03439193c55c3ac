#include "compiler/ir/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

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

// Prints the expressions of one statement.
class Printer {
 public:
  Printer(const Operator& op, const std::vector<Expr>& roots) : op_(op) {
    for (const std::string& size : op.sizes) name_uses_[size] = 1;
    for (const Tensor& tensor : op.tensors) {
      if (tensor.role == Role::Scalar) name_uses_[tensor.name] = 1;
    }
    for (const Expr& root : roots) count_use(root);
  }

  std::string text(const Expr& expr, int least_precedence = 0) {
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

  // A second index called `j` prints as `j'2`.
  const std::string& index_name(int id) {
    std::string& name = index_names_[id];
    if (name.empty()) {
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
  ExprMap<Usage> usages_;
  std::vector<std::string> definitions_;
  std::map<int, std::string> index_names_;
  std::map<std::string, int> name_uses_;
};

std::string declaration(const Operator& op, const Tensor& tensor) {
  const char* qualifier = tensor.role == Role::Const ? "const " : tensor.role == Role::InOut ? "inout " : "";
  std::string text = fmt::format("{}: {}{}", tensor.name, qualifier, name_of(tensor.type));
  if (tensor.role == Role::Scalar) return text;
  Printer printer(op, tensor.shape);
  return printer.with_definitions(fmt::format("{}[{}]", text, printer.list(tensor.shape)));
}

}  // namespace

std::string to_string(const Operator& op, const Expr& expr) {
  Printer printer(op, {expr});
  return printer.with_definitions(printer.text(expr));
}

std::string to_string(const Operator& op, const Statement& statement) {
  Printer printer(op, statement.expressions());
  const std::string& target = op.tensors.at(statement.target).name;
  std::string text = printer.ranges(statement.loops);
  if (statement.kind == Statement::Kind::Define) {
    text = fmt::format("{}[{}] = ", target, text);
  } else {
    text = fmt::format("for {}: {}[{}] {} ", text, target, printer.list(statement.indices),
                       statement.kind == Statement::Kind::Assign ? "=" : "+=");
  }
  return printer.with_definitions(text + printer.text(statement.value));
}

std::string to_string(const Operator& op) {
  std::vector<std::string> types, inputs, outputs;
  std::string body;
  types.reserve(op.type_arguments.size());
  for (const auto& [name, type] : op.type_arguments) types.push_back(fmt::format("{} = {}", name, name_of(type)));
  for (const auto& [name, value] : op.constant_arguments) types.push_back(fmt::format("{} = {}", name, value));
  for (const Tensor& tensor : op.tensors) {
    if (tensor.role == Role::Let) {
      body += fmt::format("  let {}\n", declaration(op, tensor));
    } else {
      (tensor.role == Role::Output ? outputs : inputs).push_back(declaration(op, tensor));
    }
  }
  for (const Statement& statement : op.statements) body += fmt::format("  {}\n", to_string(op, statement));
  return fmt::format("op {}{}({}){} {{\n{}}}\n", op.name,
                     types.empty() ? "" : fmt::format("<{}>", fmt::join(types, ", ")), fmt::join(inputs, ", "),
                     outputs.empty() ? "" : fmt::format(" -> ({})", fmt::join(outputs, ", ")), body);
}

}  // namespace tilewright::ir
