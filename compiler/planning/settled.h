// Which values stay the same from a statement on, so that a pass may compute them elsewhere.
#pragma once

#include <map>

#include "compiler/planning/program.h"

namespace tilewright::planning {

class Settled {
 public:
  Settled(const Program& program, const ir::Statements& statements) : program_(program) {
    for (size_t i = 0; i < statements.size(); ++i) last_writes_[program.owner(statements[i].target)] = i;
  }

  // The position of the last statement that writes the tensor, or -1.
  int64_t last_write(int tensor) const {
    const auto found = last_writes_.find(program_.owner(tensor));
    return found == last_writes_.end() ? -1 : found->second;
  }

  // Whether only statements before `position` write what `root` reads.
  bool holds_at(const ir::Expr& root, int64_t position) const {
    return !ir::any_node(
        root, [&](const ir::Expr& expr) { return expr->op == ir::Op::Read && last_write(expr->id) >= position; });
  }

 private:
  const Program& program_;
  std::map<int, int64_t> last_writes_;
};

}  // namespace tilewright::planning
