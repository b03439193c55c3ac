#include "compiler/language/scope.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/error.h"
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
  language::fail(names.owner->file->source, span, cause, cure);
}

const Definition* Scope::find_definition(ast::Word name) const {
  const auto is_named = [&](const auto& type) { return type.first == name.text; };
  if (names.owner->op && std::ranges::any_of(op.type_arguments, is_named)) return nullptr;
  return expansion.library.find(*names.owner->file, name);
}

void Scope::within_call(const ast::Expr& call, const Definition* callee, const std::function<void()>& check_body) {
  std::vector<const Definition*>& chain = expansion.chain;
  if (const auto first = std::ranges::find(chain, callee); callee && first != chain.end()) {
    std::string cycle;
    for (auto caller = first; caller != chain.end(); ++caller)
      cycle += *caller ? fmt::format("{} -> ", (*caller)->name.text) : "";
    fail(call.word.span, fmt::format("the calls form a cycle: {}{}", cycle, callee->name.text),
         "there is no recursion; repeat with a reduction or a `for`, and rename a definition that hides the one you "
         "mean");
  }
  if (chain.size() > kMaxNestedCalls) {
    fail(call.word.span, fmt::format("calls are nested deeper than the limit of {}", kMaxNestedCalls),
         "write some of them out");
  }
  const bool is_outermost = callee && std::ranges::count(chain, nullptr) + 1 == std::ssize(chain);
  const Source& source = names.owner->file->source;
  chain.push_back(callee);
  try {
    check_body();
  } catch (const UserError& error) {
    if (!is_outermost) throw;
    throw UserError(
        fmt::format("{}\n  in the call of `{}` at {}", error.what(), call.word.text, place_of(source, call.word.span)));
  }
  chain.pop_back();
}

void Scope::count_steps(Span span, size_t steps) {
  if (expansion.chain.size() == 1) return;
  expansion.steps += steps;
  if (expansion.steps <= kMaxExpansionSteps) return;
  fail(span, fmt::format("written out, the calls have more operations than the limit of {}", kMaxExpansionSteps),
       "call less often, by naming results with `let`");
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
    if (parameter == name && names.owner->op) return type;
  }
  return element_type_named(name);
}

ElementType Scope::type_named(ast::Word name) const {
  if (const auto type = find_type(name.text)) return *type;
  std::vector<std::string> known = names_in(op.type_arguments);
  known.insert(known.end(), kElementTypeNames.begin(), kElementTypeNames.end());
  fail(name.span, fmt::format("unknown type `{}`", name.text), choose_type_from(name.text, known));
}

int Scope::declare_tensor(ast::Word name, ir::Tensor tensor) {
  if (tensor.role != ir::Role::Let && tensor.type == ElementType::F64) default_float_ = tensor.type;
  const int id = op.add_tensor(std::move(tensor));
  name_tensor(name, id);
  return id;
}

void Scope::name_tensor(ast::Word name, int tensor) {
  if (!names.tensors.emplace(name.text, tensor).second) {
    fail(name.span, fmt::format("`{}` is already declared", name.text), "give each parameter and `let` its own name");
  }
  op.tensors[tensor].name = name.text;
}

std::optional<int> Scope::find_tensor(std::string_view name) const {
  const auto found = names.tensors.find(name);
  return found == names.tensors.end() ? std::nullopt : std::optional(found->second);
}

int Scope::tensor_named(ast::Word name) const {
  if (const auto id = find_tensor(name.text); id && op.tensors[*id].role != ir::Role::Scalar) return *id;
  if (const auto found = names.values.find(name.text); found != names.values.end()) {
    fail(name.span, fmt::format("`{}` is {}, not a tensor", name.text, found->second.kind),
         "use it without brackets; only a tensor can be indexed or assigned");
  }
  fail(name.span, fmt::format("unknown tensor `{}`", name.text),
       did_you_mean(name.text, names_in(names.tensors)) +
           (names.owner->function ? "a function sees only its parameters, so add it to them"
                                  : "declare it as a parameter, or in an earlier `let`"));
}

void Scope::declare_value(ast::Word name, Value value, const char* kind) {
  const auto [binding, is_new] = names.values.emplace(name.text, Binding{std::move(value), kind});
  if (!is_new) {
    fail(name.span, fmt::format("`{}` is already {}", name.text, binding->second.kind),
         fmt::format("{} needs a name of its own", kind));
  }
}

const Value* Scope::find_value(std::string_view name) const {
  const auto found = names.values.find(name);
  return found == names.values.end() ? nullptr : &found->second.value;
}

void Scope::fail_unknown_value(ast::Word name) const {
  if (names.owner->function) {
    fail(name.span, fmt::format("unknown name `{}`", name.text),
         did_you_mean(name.text, names_in(names.values)) + "a function sees only its parameters, so add it to them");
  }
  fail(name.span, fmt::format("unknown name `{}`", name.text),
       did_you_mean(name.text, names_in(names.values)) +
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
    names.values.erase(open_indices_.back());
    open_indices_.pop_back();
  }
}

}  // namespace tilewright::language
