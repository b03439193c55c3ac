#include "compiler/planning/advice.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/ir/lines.h"
#include "compiler/ir/printer.h"

namespace tilewright::planning {

std::string at_line(const ir::Expr& expr) {
  const int line = ir::line_of(expr);
  return line > 0 ? fmt::format("line {}: ", line) : "";
}

std::string quote(const Program& program, const ir::Expr& expr) {
  constexpr size_t kLongest = 60;
  const ir::Operator& source = program.source();
  ir::Operator names{.sizes = source.sizes, .index_names = source.index_names};
  for (int id = 0; id < program.tensor_count(); ++id) names.add_tensor({program.tensor(program.owner(id)).name});
  names.index_names.resize(program.index_count(), "_");
  const std::string text = ir::to_string(names, expr);
  const size_t end = std::min(text.find('\n'), kLongest);
  return fmt::format("`{}{}`", text.substr(0, end), end < text.size() ? "..." : "");
}

std::set<int> lines_of(const Program& program, const Nest& nest) {
  std::set<int> lines;
  ir::for_each_node(expressions_of(nest), [&](const ir::Expr& expr) { lines.insert(expr->line); });
  // A statement that only copies leaves no node of its own.
  for (const Phase& phase : nest.phases) {
    for (const Store& store : phase.stores) {
      std::set<int> writers;
      for (const ir::Statement& statement : program.source().statements) {
        if (statement.target == program.owner(store.tensor)) writers.insert(statement.value->line);
      }
      if (writers.size() == 1) lines.merge(writers);
    }
  }
  lines.erase(0);
  return lines;
}

Nest as_nest(const Step& step) {
  if (const auto* sweep = std::get_if<Sweep>(&step)) return as_nest(*sweep);
  if (const auto* chain = std::get_if<Chain>(&step)) return as_nest(*chain);
  if (const auto* grouped = std::get_if<GroupedProduct>(&step)) return grouped->nest;
  if (const auto* routing = std::get_if<Routing>(&step))
    return {routing->items, {{.stores = {{routing->places, indices_of(routing->items), routing->key}}}}};
  const auto* loop = std::get_if<LoopStep>(&step);
  return loop ? nest_of(loop->statement) : std::get<Nest>(step);
}

}  // namespace tilewright::planning
