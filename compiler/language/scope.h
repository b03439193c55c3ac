// The operator under construction, and what its names mean at the place being checked.
// Tensors have names of their own, so a tensor `k` and a size `k` do not clash.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/language/library.h"
#include "compiler/language/value.h"

namespace tilewright::language {

// What an operator shares with all that it calls.
struct Expansion {
  Library& library;
  std::vector<const Definition*> chain;  // Each calls the next. Null for a call whose arguments are being checked.
  size_t steps = 0;
};

class Scope {
 public:
  struct Binding {
    Value value;
    const char* kind = nullptr;
  };

  // The body of a function has names of its own.
  struct Names {
    const Definition* owner = nullptr;
    std::map<std::string_view, int> tensors;
    std::map<std::string_view, Binding> values;
  };

  Scope(Expansion& shared, const Definition& definition) : expansion(shared), names{&definition} {}

  Expansion& expansion;
  Names names;
  ir::Operator op;
  std::set<int> unwritten_outputs;

  [[noreturn]] void fail(Span span, const std::string& cause, const std::string& cure) const;

  const Definition* find_definition(ast::Word name) const;
  // Runs `check_body` as part of `call`, unless that would recurse or nest too deeply.
  void within_call(const ast::Expr& call, const Definition* callee, const std::function<void()>& check_body);
  // Counts work that calls cause, up to a limit.
  void count_steps(Span span, size_t steps);
  // Fails if `expr` would be too long or too deep with each shared part written out at each use.
  void limit_expansion(Span span, const ir::Expr& expr);

  std::optional<ElementType> find_type(std::string_view name) const;
  ElementType type_named(ast::Word name) const;
  // The float type of literals that have no context: F64 where a parameter is, else F32.
  ElementType default_float() const { return default_float_; }

  int declare_tensor(ast::Word name, ir::Tensor tensor);  // Also a scalar parameter.
  void name_tensor(ast::Word name, int tensor);
  std::optional<int> find_tensor(std::string_view name) const;
  int tensor_named(ast::Word name) const;

  // `kind` is for messages: "a size", "an index".
  void declare_value(ast::Word name, Value value, const char* kind);
  const Value* find_value(std::string_view name) const;
  [[noreturn]] void fail_unknown_value(ast::Word name) const;

  int open_index(ast::Word name);
  void close_indices(size_t count);

 private:
  struct Bulk {
    size_t nodes = 1;
    int depth = 0;
  };

  Bulk bulk_of(const ir::Expr& expr);

  ElementType default_float_ = ElementType::F32;
  std::map<ir::Expr, Bulk> bulks_;
  std::vector<std::string_view> open_indices_;
};

}  // namespace tilewright::language
