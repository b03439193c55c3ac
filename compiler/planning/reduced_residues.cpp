#include "compiler/planning/reduced_residues.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

// Each element once, and not as an operand: products and windows want their neighbours side by side.
bool only_reduces(const Program& program, const ir::Statement& reader, int let) {
  const std::vector<ir::Expr> reads = reads_of(reader, let);
  if (reader.kind != ir::Statement::Kind::Define || reads.size() != 1 || program.owners_read(reader) != std::set{let} ||
      ir::any_node(reader.value, [](const ir::Expr& expr) { return ir::is_ranked(expr->op); })) {
    return false;
  }
  const ir::Expr& read = reads[0];
  const auto is_plain = [](const ir::Expr& position) { return position->op == ir::Op::Index; };
  const auto takes_it = [&](const ir::Loop& row) { return ir::uses_index(read, row.index); };
  return std::ranges::all_of(read->operands, is_plain) && read->free_indices.size() == read->operands.size() &&
         std::ranges::all_of(reader.loops, takes_it) && reader.loops.size() < read->operands.size();
}

ir::Statement defining(const Nest& nest) {
  const Store& store = nest.phases[0].stores[0];
  return {ir::Statement::Kind::Define, store.tensor, nest.rows, indices_of(nest.rows), store.value};
}

}  // namespace

void reduce_residues_in_place(Program& program, ir::Statements& statements) {
  if (program.target.is_host() || !program.dense) return;
  std::map<int, std::vector<size_t>> readers;
  std::map<int, int> writers;
  for (size_t i = 0; i < statements.size(); ++i) {
    for (const int source : program.owners_read(statements[i])) readers[source].push_back(i);
    ++writers[program.owner(statements[i].target)];
  }
  for (ir::Statement& definition : statements) {
    const int let = definition.target;
    if (definition.kind != ir::Statement::Kind::Define || program.tensor(let).role != ir::Role::Let ||
        writers[let] != 1 || readers[let].size() != 1 || definition.value->reduction_depth < 2) {
      continue;
    }
    ir::Statement& reader = statements[readers[let][0]];
    if (&reader == &definition || !only_reduces(program, reader, let)) continue;
    // Most lets have no residues, and should leave no loops behind.
    Program scratch = program;
    const FormedProduct trial = in_product_form(scratch, nest_of(definition));
    if (!trial.interleaving || trial.nest.rows.size() > plan::kMaxRank) continue;

    auto [product, interleaving] = in_product_form(program, nest_of(definition));
    const ir::Statement dealing = defining(interleave(program, product, *interleaving));
    Bounds bounds = bounds_in(program, reader);
    reader.value = ir::rewrite(reader.value, [&](const ir::Expr& expr) {
      return is_read_of(expr, let) ? written_out(program, dealing, expr, bounds) : expr;
    });
    definition = defining(product);
  }
}

}  // namespace tilewright::planning
