#include "compiler/language/scope.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/language/limits.h"
#include "compiler/language/suggest.h"

namespace tilewright::language {
namespace {

template <typename Map>
std::vector<std::string> names_in(const Map& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.emplace_back(entry.first);
  return names;
}

}  // namespace

void Scope::fail(Span span, const std::string& cause, const std::string& cure) const {
  language::fail(source_, span, cause, cure);
}

Scope::Bulk Scope::bulk_of(const ir::Expr& expr) {
  if (const auto known = bulks_.find(expr); known != bulks_.end()) return known->second;
  Bulk bulk;
  for (const ir::Expr& operand : expr->operands) {
    const Bulk part = bulk_of(operand);
    bulk = {std::min(bulk.nodes + part.nodes, kMaxExpandedNodes + 1), std::max(bulk.depth, part.depth + 1)};
  }
  return bulks_[expr] = bulk;
}

void Scope::limit_expansion(Span span, const ir::Expr& expr) {
  const Bulk bulk = bulk_of(expr);
  if (bulk.nodes <= kMaxExpandedNodes && bulk.depth <= kMaxDepth) return;
  fail(span,
       bulk.depth > kMaxDepth
           ? fmt::format("written out, this is deeper than the limit of {} operations", kMaxDepth)
           : fmt::format("written out, this is longer than the limit of {} operations", kMaxExpandedNodes),
       "name a part of it with `let`");
}

std::optional<ElementType> Scope::find_type(std::string_view name) const {
  for (const auto& [parameter, type] : op.type_arguments) {
    if (parameter == name) return type;
  }
  return element_type_named(name);
}

ElementType Scope::type_named(ast::Word name) const {
  if (const auto type = find_type(name.text)) return *type;
  std::vector<std::string> known = names_in(op.type_arguments);
  known.insert(known.end(), kElementTypeNames.begin(), kElementTypeNames.end());
  fail(name.span, fmt::format("unknown type `{}`", name.text), choose_type_from(name.text, known));
}

ElementType Scope::default_float() const {
  const auto is_f64 = [](const ir::Tensor& tensor) {
    return tensor.role != ir::Role::Let && tensor.type == ElementType::F64;
  };
  return std::ranges::any_of(op.tensors, is_f64) ? ElementType::F64 : ElementType::F32;
}

int Scope::declare_tensor(ast::Word name, ir::Tensor tensor) {
  if (!tensors_.emplace(name.text, op.tensors.size()).second) {
    fail(name.span, fmt::format("`{}` is already declared", name.text), "give each parameter and `let` its own name");
  }
  return op.add_tensor(std::move(tensor));
}

std::optional<int> Scope::find_tensor(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? std::nullopt : std::optional(found->second);
}

int Scope::tensor_named(ast::Word name) const {
  if (const auto id = find_tensor(name.text); id && op.tensors[*id].role != ir::Role::Scalar) return *id;
  if (const auto found = values_.find(name.text); found != values_.end()) {
    fail(name.span, fmt::format("`{}` is {}, not a tensor", name.text, found->second.kind),
         "use it without brackets; only a tensor can be indexed or assigned");
  }
  fail(name.span, fmt::format("unknown tensor `{}`", name.text),
       did_you_mean(name.text, names_in(tensors_)) + "declare it as a parameter, or in an earlier `let`");
}

void Scope::declare_value(ast::Word name, Value value, const char* kind) {
  const auto [binding, is_new] = values_.emplace(name.text, Binding{std::move(value), kind});
  if (!is_new) {
    fail(name.span, fmt::format("`{}` is already {}", name.text, binding->second.kind),
         fmt::format("{} needs a name of its own", kind));
  }
}

const Value* Scope::find_value(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second.value;
}

void Scope::fail_unknown_value(ast::Word name) const {
  fail(name.span, fmt::format("unknown name `{}`", name.text),
       did_you_mean(name.text, names_in(values_)) +
           fmt::format("an index comes from the left side, a `for`, or a reduction such as `sum[{} < n](...)`; "
                       "a size, from a parameter's shape",
                       name.text));
}

int Scope::open_index(ast::Word name) {
  if (open_indices_.size() == kMaxNestedIndices) {
    fail(name.span, fmt::format("more indices are nested here than the limit of {}", kMaxNestedIndices),
         "name a part of the expression with `let`");
  }
  const int id = op.add_index(std::string(name.text));
  declare_value(name, {ir::index(id)}, "an index");
  open_indices_.push_back(name.text);
  return id;
}

void Scope::close_indices(size_t count) {
  for (; count > 0; --count) {
    values_.erase(open_indices_.back());
    open_indices_.pop_back();
  }
}

}  // namespace tilewright::language
