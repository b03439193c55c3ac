#include "compiler/tensorize/handover.h"

#include <fmt/format.h>

#include "compiler/tensorize/fragments.h"
#include "compiler/tensorize/limits.h"

namespace tilewright::tensorize {
namespace {

// A warp's record starts with this word while its sums wait there, and the one reader erases it. No other data has
// these 64 bits, in practice, so the workspace needs no clearing before a launch.
constexpr const char* kReady = "0x7FF5A3C9E1B7D24F";
constexpr int kVector = 4;

int vectors_in_product(const ProductNest& nest) { return nest.fragments() * nest.columns / 2 / kVector; }

Expr record_of(const ProductNest& nest, const Expr& block, Symbols& symbols) {
  const int tensor = nest.directives.stream->records;
  return variable(symbols.memory(tensor), Halide::Int(64)) +
         symbols.offset(tensor, {block, variable(kWarpNumber), 0}) * 4;
}

Expr place_in(const Expr& record, const Expr& vector) {
  return record + Halide::cast<int64_t>(lane_number() * (kVector * 4)) +
         Halide::cast<int64_t>((kHandoverHeader + vector * (kWarpSize * kVector)) * 4);
}

}  // namespace

Stmt hand_over_sums(const ProductNest& nest, Symbols& symbols) {
  Sequence sequence;
  const Expr record = sequence.let("record", record_of(nest, variable(kBlockNumber), symbols));
  const int vectors = vectors_in_product(nest);
  const Expr vector = variable("vector");
  for (int product = 0; product < static_cast<int>(nest.products.size()); ++product) {
    const Expr sums = load(nest.sum_type(), Fragments::results(product), run_of(vector * kVector, kVector));
    const Stmt leave =
        ptx("st.global.cg.v4.b32 [$0], {$1, $2, $3, $4};", {place_in(record, product * vectors + vector), sums});
    sequence << repeat("vector", vectors, leave, hi::ForType::Unrolled);
  }
  sequence << sync_warp()
           << when(lane_number() == 0, ptx(fmt::format("st.release.gpu.global.b64 [$0], {};", kReady), {record}));
  return sequence.done();
}

Stmt take_over_sums(const ProductNest& nest, const Expr& clusters, Symbols& symbols) {
  Sequence sequence;
  const Expr block = variable(kBlockNumber) - (variable("forerunner") + 1) * nest.cluster();
  const Expr record = sequence.let("record", record_of(nest, block, symbols));
  sequence << ptx(fmt::format("{{ .reg .pred waits; .reg .b64 word; again: ld.acquire.gpu.global.b64 word, [$0]; "
                              "setp.ne.b64 waits, word, {}; @waits bra again; }}",
                              kReady),
                  {record});
  const int vectors = vectors_in_product(nest);
  const Expr vector = variable("vector");
  for (int product = 0; product < static_cast<int>(nest.products.size()); ++product) {
    const Expr index = run_of(vector * kVector, kVector);
    const Expr theirs = ptx(Instruction::Value, nest.sum_type(kVector), "ld.global.cg.v4.b32 {$0, $1, $2, $3}, [$4];",
                            {place_in(record, product * vectors + vector)});
    const Expr total = add_sums(load(nest.sum_type(), Fragments::results(product), index), theirs);
    sequence << repeat("vector", vectors, store(Fragments::results(product), total, index), hi::ForType::Unrolled);
  }
  sequence << sync_warp() << when(lane_number() == 0, ptx("st.relaxed.gpu.global.b64 [$0], 0;", {record}));
  return repeat("forerunner", clusters, sequence.done());
}

}  // namespace tilewright::tensorize
