// The mark and the word move as one aligned vector, so no fence has to order them.
#include "compiler/lowering/records.h"

#include <fmt/format.h>

#include "compiler/lowering/calls.h"

namespace tilewright::lowering {

Expr record_address(Symbols& symbols, int tensor, std::vector<Expr> coordinates) {
  const Type type = Halide::Int(64);
  const std::string name = symbols.memory(tensor);
  coordinates.emplace_back(0);
  return hi::Variable::make(type, name, Halide::Parameter(type, false, 0, name)) +
         symbols.offset(tensor, coordinates) * type.bytes();
}

Expr post_record(const Expr& guard, const Expr& address, const Expr& word, const Expr& readers) {
  return ptx(Instruction::Value, Halide::Int(32),
             fmt::format("{{ .reg .b64 mark; add.u64 mark, $4, {}; "
                         "@$1 st.relaxed.gpu.global.v2.b64 [$2], {{mark, $3}}; mov.b32 $0, 0; }}",
                         kReadyMark),
             {guard, address, word, Halide::cast<int64_t>(readers - 1)});
}

Expr take_record(const Expr& guard, const Expr& address, const Expr& otherwise, const Expr& most_readers) {
  // The cache serves a line's readers in turn, and the record's writer waits among them.
  constexpr int kPauseInNanoseconds = 400;
  return ptx(Instruction::Value, Halide::UInt(64),
             fmt::format("{{ .reg .pred waits; .reg .b64 mark, word, others; mov.b64 mark, {0}; mov.b64 word, $3; "
                         "again: @$1 ld.relaxed.gpu.global.v2.b64 {{mark, word}}, [$2]; sub.u64 others, mark, {0}; "
                         "setp.ge.u64 waits, others, $4; @waits nanosleep.u32 {1}; @waits bra again; "
                         "@$1 red.relaxed.gpu.global.add.u64 [$2], -1; mov.b64 $0, word; }}",
                         kReadyMark, kPauseInNanoseconds),
             {guard, address, otherwise, Halide::cast<int64_t>(most_readers)});
}

}  // namespace tilewright::lowering
