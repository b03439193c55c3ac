#include "compiler/model/cut.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>
#include <stdexcept>
#include <unordered_map>

#include "compiler/error.h"
#include "compiler/ir/lines.h"
#include "compiler/ir/signature.h"
#include "compiler/ir/source_text.h"
#include "compiler/language/language.h"
#include "compiler/model/excerpt.h"
#include "compiler/model/grouping.h"
#include "compiler/model/passes.h"
#include "compiler/model/stacks.h"
#include "compiler/one_plan.h"
#include "runtime/plan/checksum.h"

namespace tilewright::model {
namespace {

using plan::Formula;

void rewrite(Draft& draft) {
  name_shared_reductions(draft);
  write_out_free_values(draft);
  drop_unread_rows(draft);
  split_cropped_products(draft);
  fold_affine_chains(draft);
  round_results(draft);
  round_operands(draft);
  join_siblings(draft);
  write_out_free_values(draft);
  choose_layouts(draft);
  write_out_free_values(draft);
  // Elsewhere a launch costs less, or a product cannot take these in.
  if (draft.program.target.capability < 90) return;
  store_heads_from_products(draft);
  write_out_free_values(draft);
  move_row_factors(draft);
  write_out_free_values(draft);
}

class Assembler {
 public:
  Assembler(const Problem& problem, const std::vector<Origin>& origins, const Draft& draft, const Flow& flow)
      : problem_(problem), origins_(origins), draft_(draft), flow_(flow) {
    cut_.model.signature = ir::signature_of(problem.op);
  }

  void add(const std::vector<int>& group) {
    Excerpt excerpt = excerpt_of(draft_, flow_, group);
    plan::PieceCall call;
    call.prepares = flow_.constants[draft_.statements[group[0]].target];
    for (int tensor : std::span(excerpt.tensors).first(ir::parameter_count(excerpt.op))) {
      const bool is_written = ir::is_written(excerpt.op.tensors[call.arguments.size()].role);
      if (!is_written && draft_.tensor(tensor).role == ir::Role::Let && !temporaries_.contains(tensor))
        throw std::logic_error(fmt::format("a piece reads '{}' before any has written it", draft_.tensor(tensor).name));
      call.arguments.push_back(value_of(tensor));
      call.slices.push_back(tensor < std::ssize(origins_) ? origins_[tensor].slice : -1);
    }
    if (std::ranges::all_of(call.slices, [](int64_t slice) { return slice < 0; })) call.slices.clear();
    for (int size : excerpt.sizes) call.sizes.push_back(Formula::leaf(Formula::Kind::Size, size));
    std::set<int> lines;
    for (int statement : group) lines.insert(ir::line_of(draft_.statements[statement].value));
    call.lines.assign(lines.upper_bound(0), lines.end());

    Piece& piece = piece_for(excerpt, call);
    ++piece.calls;
    piece.prepares = piece.prepares && call.prepares;
    for (size_t i = 0; i < excerpt.sizes.size(); ++i) {
      const SizeRange& range = problem_.sizes[excerpt.sizes[i]];
      piece.sizes[i] = {std::min(piece.sizes[i].min, range.min), std::max(piece.sizes[i].max, range.max)};
    }
    call.piece = piece.name;
    cut_.model.calls.push_back(std::move(call));
  }

  Cut finish() { return std::move(cut_); }

 private:
  plan::Value value_of(int id) {
    const ir::Tensor& tensor = draft_.tensor(id);
    if (tensor.role != ir::Role::Let) return {plan::Value::Kind::Parameter, origins_[id].parameter};
    std::vector<plan::Temporary>& temporaries = cut_.model.temporaries;
    const auto [known, is_new] = temporaries_.emplace(id, static_cast<int>(temporaries.size()));
    if (is_new) {
      plan::Temporary& temporary = temporaries.emplace_back(plan::Temporary{tensor.name, tensor.type});
      for (const ir::Expr& extent : tensor.shape) temporary.shape.push_back(ir::to_formula(extent));
      temporary.prepared = flow_.constants[id];
    }
    return {plan::Value::Kind::Temporary, known->second};
  }

  Piece& piece_for(Excerpt& excerpt, const plan::PieceCall& call) {
    const auto [known, is_new] = pieces_.emplace(ir::source_text(excerpt.op), cut_.pieces.size());
    if (!is_new) return cut_.pieces[known->second];
    // Calls take a name's latest winners, and only a model that admits atomics may get them.
    const std::string identity = known->first + (problem_.allow_atomics ? " with atomics" : "");
    excerpt.op.name += fmt::format("__{:016x}", static_cast<uint64_t>(plan::checksum({identity})));
    Piece piece{excerpt.op.name, ir::source_text(excerpt.op)};
    piece.prepares = call.prepares;
    piece.lines = call.lines;
    for (int size : excerpt.sizes) piece.sizes.push_back(problem_.sizes[size]);
    for (int tensor : std::span(excerpt.tensors).first(call.arguments.size()))
      piece.origins.push_back(tensor < std::ssize(cut_.model.signature.parameters) ? tensor : -1);
    check(excerpt.op, piece);
    return cut_.pieces.emplace_back(std::move(piece));
  }

  // A statement is never cut, so one may be too much for a piece.
  void check(const ir::Operator& op, const Piece& piece) const {
    const std::string place =
        fmt::format("line {} of `{}`", piece.lines.empty() ? 0 : piece.lines.back(), problem_.op.name);
    if (ir::parameter_count(op) > kMaxPlanParameters) {
      throw UserError(
          fmt::format("{} uses {} tensors and scalars, and the limit for one statement is {}; name a part of "
                      "it with `let`",
                      place, ir::parameter_count(op), kMaxPlanParameters));
    }
    try {
      language::check({piece.name, piece.text});
    } catch (const UserError& error) {
      throw UserError(fmt::format("{} cannot be written out as a piece: {}", place, error.what()));
    }
  }

  const Problem& problem_;
  const std::vector<Origin>& origins_;
  const Draft& draft_;
  const Flow& flow_;
  Cut cut_;
  std::unordered_map<int, int> temporaries_;
  std::unordered_map<std::string, size_t> pieces_;  // By their text, with the label as the name.
};

}  // namespace

Cut cut(const Problem& problem) {
  if (problem.op.name.find('.') != std::string::npos)
    throw UserError(fmt::format("`{}` is a gradient, which is not cut into pieces; tune it whole", problem.op.name));
  const Unstacked unstacked = unstack(problem);
  Draft draft(unstacked.problem);
  rewrite(draft);
  const std::vector<std::vector<int>> groups = group_statements(draft, Flow(draft));
  read_from_results(draft, groups);
  const Flow flow(draft);
  Assembler assembler(problem, unstacked.origins, draft, flow);
  for (const std::vector<int>& group : groups) assembler.add(group);
  return assembler.finish();
}

}  // namespace tilewright::model
