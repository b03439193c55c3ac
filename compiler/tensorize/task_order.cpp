#include "compiler/tensorize/task_order.h"

namespace tilewright::tensorize {

using plan::Formula;

namespace {

class WithLargestReads : public hi::IRMutator {
  using IRMutator::visit;

  Expr visit(const hi::Call* op) override { return as_read(op) ? op->type.max() : IRMutator::visit(op); }
};

}  // namespace

void TaskOrder::stream(TileProgram& program) {
  for_each_operation<Loop>(program.body, [&](Loop& loop) {
    program.streamed_slices = std::exchange(loop.count, variable("slices"));
    const auto shift = [&](Expr& expr) {
      expr = hi::substitute(loop.slice, variable("first_slice") + variable(loop.slice), expr);
    };
    for (SharedTile& tile : program.tiles) {
      std::ranges::for_each(tile.origin, shift);
      if (tile.element.defined())
        tile.element = hi::graph_substitute(loop.slice, variable("first_slice") + variable(loop.slice), tile.element);
    }
    for_each_operation<Mma>(loop.body, [&](Mma& mma) {
      for (Mma::Product& product : mma.products) shift(product.rows.value), shift(product.columns.value);
    });
  });
}

TaskOrder::TaskOrder(const TileProgram& program, Symbols& symbols)
    : program_(program), grid_(program.grid), own_(quotient(variable(kBlockNumber), program.cluster())) {
  Expr most = 1;
  for (auto& [name, extent] : grid_) {
    if (reads_in(extent).empty()) {
      most *= extent;
    } else {
      most *= hi::simplify(WithLargestReads().mutate(extent));
      extent = variable(counts_.emplace_back(name + ".count", extent).first);
    }
    tiles_ *= extent;
  }
  clusters_ = symbols.to_formula(most);
  if (!program.directives.persists) return;
  if (const auto& stream = program.directives.stream) {
    clusters_ = Formula::binary(Formula::Kind::Multiply, clusters_, Formula::constant(kMostSharersOfTile));
    clusters_ = Formula::binary(Formula::Kind::Min, clusters_, Formula::constant(stream->blocks / program.cluster()));
  }
  clusters_ = Formula::binary(Formula::Kind::Min, clusters_, Formula::leaf(Formula::Kind::ResidentClusters));
  stride_ = symbols.formula("clusters", clusters_);
}

Stmt TaskOrder::at(const Expr& number, const Stmt& body) const {
  const auto& [inner, width] = grid_.back();
  const auto& [outer, height] = grid_.rbegin()[1];
  const int band = program_.directives.band;
  std::vector<std::pair<std::string, Expr>> loops(grid_.begin(), grid_.end() - 2);
  loops.emplace_back("tile", width * height);
  Sequence sequence;
  split_position(sequence, number, loops);
  const Expr tile = variable("tile");
  if (hi::as_const_int(width).value_or(INT32_MAX) <= band) {
    split_position(sequence, tile, {{outer, height}, {inner, width}});
  } else {
    const Expr first = sequence.let("band", quotient(tile, height * band) * band);
    split_position(sequence, tile - first * height, {{outer, height}, {"in_band", Halide::min(width - first, band)}});
    sequence.let_exactly(inner, first + variable("in_band"));
  }
  return (sequence << body).done();
}

Stmt TaskOrder::for_first(const Stmt& body) const { return for_tasks(1, body); }

Stmt TaskOrder::for_each(const Stmt& body) const {
  Sequence sequence;
  for (const auto& [name, count] : counts_) sequence.let_exactly(name, count);
  const Stmt tasks = for_tasks(INT32_MAX, body);
  return (sequence << (counts_.empty() || stride_.defined() ? tasks : when(own_ < tiles_, tasks))).done();
}

Stmt TaskOrder::for_tasks(const Expr& most, const Stmt& body) const {
  if (program_.directives.stream) return for_streamed_tasks(most, body);
  if (!stride_.defined() || hi::is_const_one(most)) return at(own_, body);
  const Expr task = variable("task");
  if (!program_.directives.alternates)
    return repeat("task", quotient(tiles_ - own_ + stride_ - 1, stride_), at(own_ + task * stride_, body));
  const auto place_in = [&](const Expr& wave) { return Halide::select(wave % 2 == 0, own_, stride_ - 1 - own_); };
  const Expr waves = quotient(tiles_, stride_);
  const Expr count = waves + Halide::cast<int>(waves * stride_ + place_in(waves) < tiles_);
  return repeat("task", count, at(task * stride_ + place_in(task), body));
}

Stmt TaskOrder::for_streamed_tasks(const Expr& most, const Stmt& body) const {
  using Halide::max;
  using Halide::min;
  Sequence all;
  // A tile without slices still needs a cluster to write its zeros.
  const Expr length = all.let("length", max(program_.streamed_slices, 1));
  // A full wave is streamed along with the rest, so that few tiles are cut in more than two.
  const Expr full_waves = all.let("full_waves", quotient(tiles_, stride_));
  const Expr waves =
      all.let("waves", Halide::select(full_waves * stride_ == tiles_, full_waves, max(full_waves - 1, 0)));
  const Expr streamed = all.let("streamed", (tiles_ - waves * stride_) * length);
  const Expr share = all.let("share", max(quotient(streamed + stride_ - 1, stride_), 1));
  const Expr begin = all.let("begin", own_ * share);
  const Expr end = all.let("end", min(begin + share, streamed));
  const Expr beyond = all.let("beyond", quotient(end + length - 1, length));
  const Expr pieces = Halide::select(begin < end, beyond - quotient(begin, length), 0);

  Sequence task;
  const Expr is_whole = task.let("is_whole", variable("task") < waves);
  const Expr piece = task.let("piece", beyond - 1 - (variable("task") - waves));
  const Expr last = task.let("last", Halide::select(is_whole, length, min(end - piece * length, length)));
  task.let_exactly("first_slice", Halide::select(is_whole, 0, max(begin - piece * length, 0)));
  task.let_exactly("slices", min(last, program_.streamed_slices) - variable("first_slice"));
  task.let_exactly("finishes", last == length);
  task.let_exactly("forerunners", Halide::select(is_whole, 0, own_ - min(quotient(piece * length, share), own_)));
  task << at(Halide::select(is_whole, own_ + variable("task") * stride_, waves * stride_ + piece), body);
  return (all << repeat("task", min(waves + pieces, most), task.done())).done();
}

}  // namespace tilewright::tensorize
