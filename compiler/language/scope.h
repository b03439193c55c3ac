// The operator under construction, and what its names mean at the place being checked.
// Tensors have names of their own, so a tensor `k` and a size `k` do not clash.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/language/ast.h"
#include "compiler/language/value.h"

namespace tilewright::language {

class Scope {
 public:
  explicit Scope(const Source& source) : source_(source) {}

  ir::Operator op;
  std::set<int> unwritten_outputs;

  [[noreturn]] void fail(Span span, const std::string& cause, const std::string& cure) const;

  // Fails if `expr` would be too long or too deep with each shared part written out at each use.
  void limit_expansion(Span span, const ir::Expr& expr);

  std::optional<ElementType> find_type(std::string_view name) const;
  ElementType type_named(ast::Word name) const;
  // The float type of literals that have no context: F64 where a parameter is, else F32.
  ElementType default_float() const;

  int declare_tensor(ast::Word name, ir::Tensor tensor);  // Also a scalar parameter.
  std::optional<int> find_tensor(std::string_view name) const;
  int tensor_named(ast::Word name) const;

  // `kind` is for messages: "a size", "an index".
  void declare_value(ast::Word name, Value value, const char* kind);
  const Value* find_value(std::string_view name) const;
  [[noreturn]] void fail_unknown_value(ast::Word name) const;

  int open_index(ast::Word name);
  void close_indices(size_t count);

 private:
  struct Binding {
    Value value;
    const char* kind = nullptr;
  };

  struct Bulk {
    size_t nodes = 1;
    int depth = 0;
  };

  Bulk bulk_of(const ir::Expr& expr);

  const Source& source_;
  std::map<ir::Expr, Bulk> bulks_;
  std::map<std::string_view, int> tensors_;
  std::map<std::string_view, Binding> values_;
  std::vector<std::string_view> open_indices_;
};

}  // namespace tilewright::language
