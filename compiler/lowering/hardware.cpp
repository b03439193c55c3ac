#include "compiler/lowering/hardware.h"

#include <fmt/format.h>

namespace tilewright::lowering {

using Halide::cast;

Expr quotient(const Expr& a, const Expr& b) {
  return hi::is_const_one(b) ? a : cast<int32_t>(cast<uint32_t>(a) / cast<uint32_t>(b));
}

Expr remainder(const Expr& a, const Expr& b) {
  return hi::is_const_one(b) ? 0 : cast<int32_t>(cast<uint32_t>(a) % cast<uint32_t>(b));
}

void split_position(Sequence& sequence, Expr position, const std::vector<std::pair<std::string, Expr>>& loops) {
  for (size_t i = loops.size(); i-- > 0;) {
    const auto& [name, extent] = loops[i];
    sequence.let_exactly(name, i == 0 ? position : remainder(position, extent));
    if (i > 0) position = sequence.let("position", quotient(position, extent));
  }
}

Expr thread_number() { return variable(kThreadNumber); }
Expr cluster_rank(int cluster) { return remainder(variable(kBlockNumber), cluster); }
Expr shared_address(const Expr& byte_offset) { return variable(kSharedBase) + byte_offset; }

Expr address_in_cluster(const Expr& address, const Expr& rank) {
  return ptx(Instruction::Pure, Halide::Int(32), "mapa.shared::cluster.u32 $0, $1, $2;", {address, rank});
}

Stmt prefetch_to_cache(const std::string& memory, const Expr& byte_offset) {
  return ptx("prefetch.global.L2 [$0];", {variable(memory, Halide::Int(64)) + byte_offset});
}

Expr shuffle_xor(const Expr& value, int mask) {
  if (value.type().bits() == 32) {
    return ptx(Instruction::Value, value.type(), fmt::format("shfl.sync.bfly.b32 $0, $1, {}, 31, -1;", mask), {value});
  }
  const Expr bits = Halide::reinterpret<uint64_t>(value);
  const auto half = [&](const Expr& word) { return cast<uint64_t>(shuffle_xor(cast<uint32_t>(word), mask)); };
  return Halide::reinterpret(value.type(), half(bits) | (half(bits >> 32) << 32));
}

Stmt sync_warp() { return ptx("bar.warp.sync -1;"); }
Stmt sync_block() { return ptx("bar.sync 0;"); }
Stmt cluster_arrive(bool ordered) {
  return ptx(ordered ? "barrier.cluster.arrive.release;" : "barrier.cluster.arrive.relaxed;");
}
Stmt cluster_wait() { return ptx("barrier.cluster.wait.acquire;"); }
Stmt await_predecessor() { return ptx("griddepcontrol.wait;"); }
Stmt admit_successor() { return ptx("griddepcontrol.launch_dependents;"); }

}  // namespace tilewright::lowering
