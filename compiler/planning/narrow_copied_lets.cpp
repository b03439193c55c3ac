#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/narrow_lets.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kMostStretchesTried = 256;

// The most terms other than zero that any one element adds up. Too many, unless they are all reads.
int added_reads(const Expr& value, int depth = 0) {
  constexpr int kDeepest = 12;
  constexpr int kTooMany = 2;
  if (is_number(value, 0)) return 0;
  if (is_read(value)) return 1;
  if (depth == kDeepest || (value->op != Op::Add && value->op != Op::Where)) return kTooMany;
  const int first = added_reads(value->operands.end()[-2], depth + 1);
  const int second = added_reads(value->operands.back(), depth + 1);
  return value->op == Op::Add ? first + second : std::max(first, second);
}

// Whether the terms lie in stretches of one index that do not meet. It halves the stretch until that shows.
bool has_terms_apart(const Program& program, const ir::Statement& copy, int index, Interval stretch, int& tries) {
  Bounds bounds(program);
  bounds.bind(copy.loops);
  bounds.bind(index, stretch);
  if (added_reads(bounds.simplify(copy.value)) <= 1) return true;
  if (stretch.min >= stretch.max || ++tries > kMostStretchesTried) return false;
  const int64_t middle = stretch.min + (stretch.max - stretch.min) / 2;
  return has_terms_apart(program, copy, index, {stretch.min, middle}, tries) &&
         has_terms_apart(program, copy, index, {middle + 1, stretch.max}, tries);
}

// Whether each element of a 16-bit target is one element of another tensor, or zero.
bool only_copies(const Program& program, const ir::Statement& statement) {
  const auto computes = [](const Expr& expr) {
    const bool is_float_test = ir::is_comparison(expr->op) && is_float(expr->operands[0]->type);
    const bool converts = expr->op == Op::Cast && is_float(expr->operands[0]->type);
    return is_float_test || converts || ir::is_reduction(expr->op) ||
           (is_float(expr->type) && !is_number(expr, 0) && !is_read(expr) && expr->op != Op::Add &&
            expr->op != Op::Where);
  };
  if (statement.kind != ir::Statement::Kind::Define || !is_half(program.tensor(statement.target).type) ||
      ir::any_node(statement.value, computes)) {
    return false;
  }
  return std::ranges::any_of(statement.loops, [&](const ir::Loop& loop) {
    int tries = 0;
    return has_terms_apart(program, statement, loop.index, {0, Bounds(program).most(loop.extent) - 1}, tries);
  });
}

}  // namespace

void narrow_copied_lets(Program& program, ir::Statements& statements, const std::function<bool(int let)>& may_narrow) {
  if (program.target.is_host() || !program.dense) return;
  std::map<int, std::vector<ir::Statement*>> readers;
  std::map<int, int> writes;
  for (ir::Statement& statement : statements) {
    for (int source : program.owners_read(statement)) readers[source].push_back(&statement);
    ++writes[program.owner(statement.target)];
  }
  for (ir::Statement& definition : statements) {
    const int let = definition.target;
    const ir::Tensor wide = program.tensor(let);
    if (definition.kind != ir::Statement::Kind::Define || wide.role != ir::Role::Let || wide.type != ElementType::F32 ||
        writes[let] != 1 || readers[let].empty() || !may_narrow(let)) {
      continue;
    }
    const ElementType type = program.tensor(readers[let][0]->target).type;
    const auto copies_it = [&](const ir::Statement* reader) {
      return program.tensor(reader->target).type == type && only_copies(program, *reader);
    };
    // A copy at plain indices joins the let's own launch.
    const auto moves_it = [&](const ir::Statement* reader) {
      return std::ranges::any_of(reads_of(*reader, let), [](const Expr& read) {
        return std::ranges::any_of(read->operands, [](const Expr& at) { return !at->operands.empty(); });
      });
    };
    if (std::ranges::none_of(readers[let], moves_it) || !std::ranges::all_of(readers[let], copies_it)) continue;
    definition.target = program.add_temporary(narrowed_name(program, let), type, wide.shape);
    for (ir::Statement* reader : readers[let]) reader->value = program.redirect(reader->value, let, definition.target);
  }
}

}  // namespace tilewright::planning
