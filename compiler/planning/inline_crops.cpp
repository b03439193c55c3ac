#include "compiler/planning/inline_crops.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using Kind = ir::Statement::Kind;

// Whether each of the reader's elements has one of its own, and some of the tensor is left over.
bool is_crop(const Program& program, const Expr& read, const ir::Statement& reader) {
  const std::vector<Expr>& shape = program.tensor(read->id).shape;
  if (shape.size() != reader.loops.size() || has_reduction(reader.value)) return false;
  bool is_whole = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& position = read->operands[axis];
    const ir::Loop& loop = reader.loops[axis];
    if (position->free_indices != std::vector{loop.index} || slope(position, loop.index).value_or(0) < 1) return false;
    is_whole = is_whole && is_index(position, loop.index) && same_value(loop.extent, shape[axis]);
  }
  return !is_whole;
}

// Whether the reader only parts the let's leading axes, as that of an einsum's batched product does.
bool is_parted(const Program& program, const Expr& read, const ir::Statement& reader) {
  const std::vector<Expr>& shape = program.tensor(read->id).shape;
  if (shape.empty() || shape.size() >= reader.loops.size() || has_reduction(reader.value) ||
      !is_index(read->operands.back(), reader.loops.back().index)) {
    return false;
  }
  size_t parts = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::vector<ir::Loop> loops = loops_used(read->operands[axis], reader.loops);
    parts += loops.size();
    if (loops.empty() || !same_value(product(extents_of(loops)), shape[axis]) ||
        !same_value(flatten(indices_of(loops), extents_of(loops)), read->operands[axis])) {
      return false;
    }
  }
  return parts == reader.loops.size() && read->free_indices.size() == parts;
}

// Two products that share an operand still run in one launch, but a slice of quantised weights may need a copy.
bool are_crops(const Program& program, const std::vector<Expr>& reads, const Expr& value, const ir::Statement& reader) {
  const auto is_quantised = [&](const Expr& expr) {
    return is_read(expr) && (!is_float(expr->type) || is_narrow_float(program.tensor(expr->id).type));
  };
  if (reads.empty() || reads.size() > (ir::any_node(value, is_quantised) ? 1 : 2)) return false;
  if (reads.size() == 1 && is_parted(program, reads[0], reader)) return true;
  Bounds bounds(program);
  const double elements = static_cast<double>(reads.size()) * bounds.most(extents_of(reader.loops));
  return elements <= bounds.most(program.tensor(reads[0]->id).shape) &&
         std::ranges::all_of(reads, [&](const Expr& read) { return is_crop(program, read, reader); });
}

}  // namespace

void inline_crops(const Program& program, ir::Statements& statements, const std::function<bool(int)>& may_inline) {
  std::map<int, std::vector<size_t>> readers;
  std::map<int, std::vector<size_t>> writers;
  for (size_t i = 0; i < statements.size(); ++i) {
    for (int source : program.owners_read(statements[i])) readers[source].push_back(i);
    writers[program.owner(statements[i].target)].push_back(i);
  }
  for (size_t i = 0; i < statements.size(); ++i) {
    const ir::Statement& definition = statements[i];
    const int let = definition.target;
    if (definition.kind != Kind::Define || !has_reduction(definition.value) ||
        program.tensor(let).role != ir::Role::Let || writers[let].size() != 1 || readers[let].size() != 1 ||
        !may_inline(let)) {
      continue;
    }
    const size_t place = readers[let][0];
    ir::Statement& reader = statements[place];
    const std::vector<Expr> reads = reads_of(reader, let);
    const auto changes = [&](int source) { return !writers[source].empty() && writers[source].back() >= i; };
    const auto is_ranked = [](const Expr& expr) { return ir::is_ranked(expr->op); };
    if (reader.kind != Kind::Define || !are_crops(program, reads, definition.value, reader) ||
        std::ranges::any_of(program.owners_read(definition), changes) || ir::any_node(definition.value, is_ranked) ||
        reads.size() * node_count(definition.value) + node_count(reader.value) > kMaxInlinedNodes) {
      continue;
    }
    Bounds bounds = bounds_in(program, reader);
    reader.value = ir::rewrite(reader.value, [&](const Expr& expr) {
      return is_read_of(expr, let) ? written_out(program, definition, expr, bounds) : expr;
    });
  }
  drop_unread_values(program, statements);
}

}  // namespace tilewright::planning
