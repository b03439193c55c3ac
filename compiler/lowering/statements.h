// Short ways to write Halide's statements.
#pragma once

#include <string>
#include <vector>

#include "compiler/lowering/halide.h"

namespace tilewright::lowering {

inline constexpr auto kUnrolled = hi::ForType::Unrolled;

Expr variable(const std::string& name, Type type = Halide::Int(32));
Expr load(Type type, const std::string& buffer, const Expr& index, int alignment = 1);
Stmt store(const std::string& buffer, const Expr& value, const Expr& index, int alignment = 1);
// The index of `lanes` neighbours.
Expr run_of(const Expr& first, int lanes);
Stmt when(const Expr& condition, const Stmt& then, const Stmt& otherwise = {});
Stmt repeat(const std::string& name, const Expr& extent, const Stmt& body, hi::ForType type = hi::ForType::Serial);
Stmt in_registers(const std::string& name, Type type, int count, const Stmt& body);

// Statements in order, among which a value can be named for all that follow.
class Sequence {
 public:
  Sequence& operator<<(const Stmt& statement);
  Expr let(const std::string& hint, const Expr& value);
  void let_exactly(const std::string& name, const Expr& value);
  Stmt done() const;

 private:
  struct Item {
    Stmt statement;
    std::string name;
    Expr value;
  };
  std::vector<Item> items_;
};

}  // namespace tilewright::lowering
