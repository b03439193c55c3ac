#include "compiler/planning/fusion_refusals.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/ir/lines.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/narrow_lets.h"
#include "compiler/planning/ranking_region.h"
#include "compiler/planning/rankings.h"
#include "compiler/planning/recurrences.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

std::string line_text(const Expr& expr) {
  const int line = ir::line_of(expr);
  return line > 0 ? fmt::format("line {}", line) : "a later launch";
}

bool has_product(const Program& program, const Nest& nest) {
  return std::ranges::any_of(row_reductions(program, nest),
                             [&](const Expr& sum) { return match_contraction(program, sum, nest.rows).has_value(); });
}

// The innermost reduction of `reader` that runs along `read`, if there is one.
Expr reduction_along(const Nest& reader, const Expr& read) {
  const std::vector<Expr> found =
      nodes_of(reader, [&](const Expr& expr) { return ir::is_reduction(expr->op) && ir::uses_index(read, expr->id); });
  return found.empty() ? nullptr : found[0];
}

std::string reason_before_product(const Program& program, const Contraction& product, const Expr& read,
                                  const std::string& line) {
  const Expr& operand = product.operands[ir::reads_tensor(product.operands[0], read->id) ? 0 : 1];
  if (operand->free_indices != read->free_indices || (is_read(operand) && half_type_of(program, operand)))
    return fmt::format("the product on {} reads it in many blocks; that is usual, and needs no change", line);
  return fmt::format(
      "the product on {} makes its operand from it in a further launch; give that operand a `let` of its own, with the "
      "same axes as this one and a cast to the other operand's type",
      line);
}

// Why the reduction `along` is no total of the product that `read` reads.
std::string reason_against_sweep(const Program& program, const Nest& reader, const Expr& along, const Expr& read) {
  const std::string place =
      fmt::format("the reduction on {} runs across a product's tiles, and is no sweep", line_text(along));
  if (program.target.is_host()) return place + ": the target host has none";
  if (along->term()->type != ElementType::F32) return place + ": its term must be an `f32`";
  for (const ir::Loop& loop : loops_used(along, reader.rows)) {
    if (ir::uses_index(read, loop.index) || Bounds(program).most(loop.extent) <= kMostColumns) continue;
    return fmt::format("{}: it has over {} columns; fix or bound their number, or cut them into groups", place,
                       kMostColumns);
  }
  return place +
         " here; if there is a layout=fused, it was judged slower; else give each product a 16-bit operand of one "
         "type, and "
         "keep the first in a `let` that one statement defines";
}

// Mirrors the rules of `Region`, which keeps no reasons.
std::string reason_between(const Program& program, const Nest& writer, const Store& store, const Nest& reader,
                           const std::vector<Expr>& reads) {
  if (!rankings_of(writer).empty() || !rankings_of(reader).empty()) {
    return fmt::format(
        "a ranking shares its launch only with definitions that keep to its rows, compute at most {} terms for each, "
        "are no products and overwrite none of its inputs; it may have {} places, and as many terms if those come from "
        "that launch",
        kMostWorkBesideRanking, kMostRankedInBlock);
  }
  if (!has_reduction(store.value)) {
    return fmt::format(
        "it is stored, and not computed again wherever {} reads it, because it is long or slow, or its inputs are "
        "overwritten; if it is cheap, write it out there",
        line_text(reads[0]));
  }
  for (const Expr& read : reads) {
    if (const Expr along = reduction_along(reader, read)) {
      const auto product = match_contraction(program, along, reader.rows);
      const auto is_narrow = [&](const ir::Loop& axis) {
        return !ir::uses_index(read, axis.index) && Bounds(program).most(axis.extent) <= kMostColumns;
      };
      if (has_product(program, writer) && (!product || std::ranges::any_of(product->axes, is_narrow)))
        return reason_against_sweep(program, reader, along, read);
      if (product) return reason_before_product(program, *product, read, line_text(along));
      return fmt::format(
          "the reduction on {} runs across its elements, which different blocks compute; reduce only along axes "
          "that this line reduces too, or split the call to bound the workspace",
          line_text(along));
    }
    if (!std::ranges::all_of(read->operands, [](const Expr& index) { return index->op == Op::Index; })) {
      return fmt::format(
          "{} reads it as {}, from elements that other blocks compute; read it at plain indices, and "
          "shift or gather its inputs instead",
          line_text(read), quote(program, read));
    }
  }
  if (reads.size() > 1) {
    return fmt::format("{} and {} are different elements, which different blocks compute; give each a `let` of its own",
                       quote(program, reads[0]), quote(program, reads[1]));
  }
  const bool is_spread = reads[0]->free_indices.size() < reader.rows.size();
  if (is_spread && (has_product(program, writer) || !row_reductions(program, reader).empty())) {
    return fmt::format(
        "{} uses each element for many results, in a reduction or after a product, and would compute it "
        "for each; that costs little while it is small",
        line_text(reads[0]));
  }
  if (has_product(program, writer) || has_product(program, reader)) {
    return fmt::format(
        "{} has a reduction too, and a product shares its launch only with one other that has the same "
        "shape and an operand in common; join the two along k if they are added",
        line_text(reads[0]));
  }
  return fmt::format(
      "{} also needs what another launch computes or overwrites, or the kernel is at its limit of {} "
      "statements, {} operations or {} chained reductions; move the two lines together",
      line_text(reads[0]), kMaxFusedStatements, kMaxFusedNodes, kMaxChainedReductions);
}

bool is_about_groups(const Step& step) {
  return std::holds_alternative<Routing>(step) || std::holds_alternative<GroupedProduct>(step);
}

// Empty where no later step reads the tensor, or nothing could be changed.
std::string reason_to_store(const Program& program, const std::vector<Step>& steps, size_t writer, const Store& store) {
  const auto is_read = [&](const Expr& expr) {
    return expr->op == Op::Read && program.owner(expr->id) == program.owner(store.tensor);
  };
  for (size_t later = writer + 1; later < steps.size(); ++later) {
    const Nest reader = as_nest(steps[later]);
    const std::vector<Expr> reads = nodes_of(reader, is_read);
    if (reads.empty()) continue;
    if (is_about_groups(steps[writer]) || is_about_groups(steps[later])) {
      const bool is_wide = std::holds_alternative<GroupedProduct>(steps[writer]) &&
                           program.tensor(store.tensor).type == ElementType::F32;
      return is_wide ? fmt::format(
                           "{} needs its rows in another order, and reads them in 32 bits; a cast to 16 bits around "
                           "the product halves that traffic",
                           line_text(reads[0]))
                     : "";
    }
    if (std::holds_alternative<Nest>(steps[writer]) && std::holds_alternative<Nest>(steps[later])) {
      return reason_between(program, std::get<Nest>(steps[writer]), store, reader, reads);
    }
    const auto* loop = std::get_if<LoopStep>(&steps[writer]);
    if (std::holds_alternative<Chain>(steps[writer]) || (loop && course_of(program, loop->statement))) {
      return fmt::format(
          "{} is not in the recurrence's launch; on a GPU, layout=fused takes in what keeps to its rows, reads only "
          "this "
          "turn, the one before or the last, and reduces over the turns or over one axis of at most 1024 states",
          line_text(reads[0]));
    }
    if (std::holds_alternative<Chain>(steps[later])) {
      return fmt::format("the recurrence on {} fuses only with pointwise work before it; that is usual",
                         line_text(reads[0]));
    }
    if (!std::holds_alternative<LoopStep>(steps[writer]) && !std::holds_alternative<LoopStep>(steps[later])) {
      return fmt::format(
          "{} needs it across the rows of a sweep, or in a reduction of its own; that is usual, and needs no change",
          line_text(reads[0]));
    }
    const bool is_written_by_loop = std::holds_alternative<LoopStep>(steps[writer]);
    return fmt::format(
        "the `for` on {} fuses with nothing here; where it needs no order, write it as a definition. One that only "
        "assigns may fuse in layout=fused",
        line_text(is_written_by_loop ? store.value : reads[0]));
  }
  return "";
}

}  // namespace

Refusals fusion_refusals(const Program& program, const std::vector<Step>& steps, size_t writer) {
  Refusals refusals;
  const Nest nest = as_nest(steps[writer]);
  for (const Phase& phase : nest.phases) {
    for (const Store& store : phase.stores) {
      const int tensor = program.owner(store.tensor);
      if (program.storage(tensor).place != Place::Workspace) continue;
      const std::string reason = reason_to_store(program, steps, writer, store);
      if (reason.empty()) continue;
      const bool is_named = tensor < std::ssize(program.source().tensors) || is_narrowed(program, tensor);
      refusals.push_back(fmt::format("{}{} is not fused: {}", at_line(store.value),
                                     is_named ? "`" + program.tensor(tensor).name + "`" : quote(program, store.value),
                                     reason));
    }
  }
  return refusals;
}

}  // namespace tilewright::planning
