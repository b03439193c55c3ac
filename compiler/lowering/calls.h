// The calls by which Funcs reach memory and hardware. Tensors are opaque to Halide's bounds inference:
// the language defines every access out of range, so tiles may overhang and indices may come from data.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/lowering/statements.h"
#include "compiler/planning/nest.h"

namespace tilewright::lowering {

// One addressable unit, unconverted. A read of a tensor that the launch `also_writes` stays where it is.
Expr read_call(const std::string& tensor, Type unit, const std::vector<Expr>& coordinates, bool also_writes);
Expr write_call(const std::string& tensor, planning::Store::Mode mode, const Expr& guard, const Expr& value,
                const std::vector<Expr>& coordinates);
// Evaluates all of its arguments, then makes the writes, and gives `result`.
Expr stores_call(const Expr& result, const std::vector<Expr>& writes);
// All threads of a block meet.
Expr barrier_call();

struct Access {
  std::string tensor;
  std::vector<Expr> coordinates;
  planning::Store::Mode mode = planning::Store::Mode::Set;
  Expr guard;  // Of a write.
  Expr value;
};

std::optional<Access> as_read(const Expr& expr);
std::optional<Access> as_write(const Expr& expr);
const hi::Call* as_stores(const Expr& expr);
bool is_barrier(const Expr& expr);
// The reads that lie within no other.
std::vector<Access> reads_in(const Expr& expr);

// The value that a Func had in the slice before, or after its last one. Halide allows no such cycle.
struct Carried {
  std::string func;
  int index = 0;  // In its tuple.
  Expr initial;   // Before the first slice.
};

Expr carried_call(const Carried& value);
std::optional<Carried> as_carried(const Expr& expr);
// Computes nothing. It makes Halide compute the elements that it names, and all between them.
Expr requirement(const std::vector<Expr>& elements);
bool is_requirement(const Expr& expr);

// One PTX instruction. Its operands are $0, $1, …: the results, then the arguments, a vector counting once a lane.
enum class Instruction {
  Pure,    // Applied to each lane on its own.
  Value,   // Stays in order with other instructions and with memory accesses.
  Update,  // Likewise; its first argument and its result are the same registers.
  Effect,  // Likewise, without a result.
};

Expr ptx(Instruction kind, Type type, const std::string& text, const std::vector<Expr>& arguments);
Stmt ptx(const std::string& text, const std::vector<Expr>& arguments = {});
std::optional<std::pair<Instruction, std::string>> as_ptx(const hi::Call* call);
// "{$first, …}"
std::string operand_list(int first, int count);

// Takes a condition that nearly always holds, a value for where it does, and one that is always right. A vector takes
// the first only if every lane may.
inline constexpr const char* kFastPath = "fast_path";
// Takes vectors, and then for each lane of the result its place among theirs. Halide would turn a Shuffle of loads
// back into one unaligned load.
inline constexpr const char* kPickLanes = "pick_lanes";

}  // namespace tilewright::lowering
