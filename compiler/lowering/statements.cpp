#include "compiler/lowering/statements.h"

namespace tilewright::lowering {

Expr variable(const std::string& name, Type type) { return hi::Variable::make(type, name); }

Expr load(Type type, const std::string& buffer, const Expr& index, int alignment) {
  const int lanes = index.type().lanes();
  return hi::Load::make(type.with_lanes(lanes), buffer, index, {}, {}, hi::const_true(lanes), {alignment, 0});
}

Stmt store(const std::string& buffer, const Expr& value, const Expr& index, int alignment) {
  return hi::Store::make(buffer, value, index, {}, hi::const_true(index.type().lanes()), {alignment, 0});
}

Expr run_of(const Expr& first, int lanes) {
  return lanes == 1 ? first : hi::Ramp::make(first, hi::make_one(first.type()), lanes);
}

Stmt when(const Expr& condition, const Stmt& then, const Stmt& otherwise) {
  return hi::is_const_one(condition) ? then : hi::IfThenElse::make(condition, then, otherwise);
}

Stmt repeat(const std::string& name, const Expr& extent, const Stmt& body, hi::ForType type) {
  return hi::For::make(name, 0, extent, type, Halide::Partition::Never, Halide::DeviceAPI::None, body);
}

Stmt in_registers(const std::string& name, Type type, int count, const Stmt& body) {
  return hi::Allocate::make(name, type, Halide::MemoryType::Register, {count}, hi::const_true(), body);
}

Sequence& Sequence::operator<<(const Stmt& statement) {
  if (statement.defined()) items_.push_back({statement});
  return *this;
}

Expr Sequence::let(const std::string& hint, const Expr& value) {
  if (hi::is_const(value) || value.as<hi::Variable>()) return value;
  const std::string name = hi::unique_name(hint);
  let_exactly(name, value);
  return variable(name, value.type());
}

void Sequence::let_exactly(const std::string& name, const Expr& value) { items_.push_back({{}, name, value}); }

Stmt Sequence::done() const {
  Stmt rest;
  for (auto item = items_.rbegin(); item != items_.rend(); ++item) {
    if (!item->statement.defined()) {
      rest = hi::LetStmt::make(item->name, item->value, rest.defined() ? rest : hi::Evaluate::make(0));
    } else {
      rest = rest.defined() ? hi::Block::make(item->statement, rest) : item->statement;
    }
  }
  return rest.defined() ? rest : hi::Evaluate::make(0);
}

}  // namespace tilewright::lowering
