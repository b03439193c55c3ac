#include "compiler/tensorize/handover.h"

#include <fmt/format.h>

#include "compiler/lowering/records.h"

namespace tilewright::tensorize {
namespace {

Type vector_of_sums(const TileProgram& program) { return program.sum_type(kVectorBytes / program.sum_type().bytes()); }

// Visits each vector of a thread's sums with its tile, its registers and its number in the record.
Stmt for_each_vector(const TileProgram& program,
                     const std::function<Stmt(const std::string&, const Expr&, const Expr&)>& body) {
  const Expr vector = variable("vector");
  Sequence sequence;
  const int lanes = vector_of_sums(program).lanes();
  int first = 0;
  std::set<std::string> sums;
  for_each_operation<Store>(program.body, [&](const Store& store) { sums.merge(uses_of(store).reads); });
  // Each block finds the values of its rows for itself.
  std::erase_if(sums, [&](const std::string& name) { return program.registers.at(name).columns == 0; });
  for (const std::string& name : sums) {
    const int vectors = program.elements(program.registers.at(name)) / lanes;
    sequence << repeat("vector", vectors, body(name, run_of(vector * lanes, lanes), first + vector),
                       hi::ForType::Unrolled);
    first += vectors;
  }
  return sequence.done();
}

Expr record_of(const TileProgram& program, const Expr& block, Symbols& symbols) {
  const int tensor = program.directives.stream->records;
  return variable(symbols.memory(tensor), Halide::Int(64)) +
         symbols.offset(tensor, {block, variable(kWarpNumber), 0}) * 4;
}

Expr place_in(const Expr& record, const Expr& vector) {
  return record + Halide::cast<int64_t>(lane_number() * kVectorBytes) +
         Halide::cast<int64_t>((kHandoverHeader + vector * (kWarpSize * kVectorBytes / 4)) * 4);
}

}  // namespace

Stmt hand_over_sums(const TileProgram& program, Symbols& symbols) {
  Sequence sequence;
  const Expr record = sequence.let("record", record_of(program, variable(kBlockNumber), symbols));
  sequence << for_each_vector(program, [&](const std::string& tile, const Expr& index, const Expr& vector) {
    const Type type = vector_of_sums(program);
    return ptx(fmt::format("st.global.cg{} [$0], {};", isa::moving(type), operand_list(1, type.lanes())),
               {place_in(record, vector), load(program.sum_type(), tile, index)});
  });
  sequence << sync_warp()
           << when(lane_number() == 0,
                   ptx(fmt::format("st.release.gpu.global.b64 [$0], {};", lowering::kReadyMark), {record}));
  return sequence.done();
}

Stmt take_over_sums(const TileProgram& program, const Expr& clusters, Symbols& symbols) {
  Sequence sequence;
  const Expr block = variable(kBlockNumber) - (variable("forerunner") + 1) * program.cluster();
  const Expr record = sequence.let("record", record_of(program, block, symbols));
  sequence << ptx(fmt::format("{{ .reg .pred waits; .reg .b64 word; again: ld.acquire.gpu.global.b64 word, [$0]; "
                              "setp.ne.b64 waits, word, {}; @waits bra again; }}",
                              lowering::kReadyMark),
                  {record});
  sequence << for_each_vector(program, [&](const std::string& tile, const Expr& index, const Expr& vector) {
    const Type type = vector_of_sums(program);
    const std::string text =
        fmt::format("ld.global.cg{} {}, [${}];", isa::moving(type), operand_list(0, type.lanes()), type.lanes());
    const Expr theirs = ptx(Instruction::Value, type, text, {place_in(record, vector)});
    return store(tile, add_sums(load(program.sum_type(), tile, index), theirs), index);
  });
  sequence << sync_warp() << when(lane_number() == 0, ptx("st.relaxed.gpu.global.b64 [$0], 0;", {record}));
  return repeat("forerunner", clusters, sequence.done());
}

}  // namespace tilewright::tensorize
