#include "compiler/tensorize/tile_order.h"

#include "compiler/tensorize/limits.h"

namespace tilewright::tensorize {

using plan::Formula;

TileOrder::TileOrder(const ProductNest& nest, bool persists, Symbols& symbols)
    : nest_(nest), own_(quotient(variable(kBlockNumber), nest.cluster())) {
  for (const auto& [name, extent] : nest.grid) tiles_ *= extent;
  clusters_ = symbols.to_formula(tiles_);
  if (!persists) return;
  if (const auto& stream = nest.directives.stream) {
    clusters_ = Formula::binary(Formula::Kind::Multiply, clusters_, Formula::constant(kMostSharersOfTile));
    clusters_ = Formula::binary(Formula::Kind::Min, clusters_, Formula::constant(stream->blocks / nest.cluster()));
  }
  clusters_ = Formula::binary(Formula::Kind::Min, clusters_, Formula::leaf(Formula::Kind::ResidentClusters));
  stride_ = symbols.formula("clusters", clusters_);
}

Stmt TileOrder::at(const Expr& number, const Stmt& body) const {
  const auto& [inner, width] = nest_.grid.back();
  const auto& [outer, height] = nest_.grid.rbegin()[1];
  const int band = nest_.directives.band;
  std::vector<std::pair<std::string, Expr>> loops(nest_.grid.begin(), nest_.grid.end() - 2);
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

Stmt TileOrder::at_step(const Expr& number, const Stmt& body) const {
  return hi::LetStmt::make(nest_.step_loop, nest_.directives.stream ? variable("first_step") + number : number, body);
}

Stmt TileOrder::for_first(const Stmt& body) const { return in_turns(1, body); }
Stmt TileOrder::for_each(const Stmt& body) const { return in_turns(INT32_MAX, body); }

Stmt TileOrder::in_turns(const Expr& most, const Stmt& body) const {
  if (nest_.directives.stream) return in_streamed_turns(most, body);
  const Stmt whole = hi::LetStmt::make("steps", nest_.steps, body);
  if (!stride_.defined() || hi::is_const_one(most)) return at(own_, whole);
  return repeat("turn", quotient(tiles_ - own_ + stride_ - 1, stride_), at(own_ + variable("turn") * stride_, whole));
}

Stmt TileOrder::in_streamed_turns(const Expr& most, const Stmt& body) const {
  using Halide::max;
  using Halide::min;
  Sequence all;
  // A tile without steps still needs a cluster to write its zeros.
  const Expr length = all.let("length", max(nest_.steps, 1));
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

  Sequence turn;
  const Expr is_whole = turn.let("is_whole", variable("turn") < waves);
  const Expr piece = turn.let("piece", beyond - 1 - (variable("turn") - waves));
  const Expr last = turn.let("last", Halide::select(is_whole, length, min(end - piece * length, length)));
  turn.let_exactly("first_step", Halide::select(is_whole, 0, max(begin - piece * length, 0)));
  turn.let_exactly("steps", min(last, nest_.steps) - variable("first_step"));
  turn.let_exactly("finishes", last == length);
  turn.let_exactly("forerunners", Halide::select(is_whole, 0, own_ - min(quotient(piece * length, share), own_)));
  turn << at(Halide::select(is_whole, own_ + variable("turn") * stride_, waves * stride_ + piece), body);
  return (all << repeat("turn", min(waves + pieces, most), turn.done())).done();
}

}  // namespace tilewright::tensorize
