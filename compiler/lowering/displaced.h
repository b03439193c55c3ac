// A coordinate that is a few steps from a corner, which many accesses share. Each address is then a constant away from
// the corner's, and takes no instruction. Neither Halide nor LLVM finds that by itself.
#pragma once

#include "compiler/lowering/calls.h"

namespace tilewright::lowering {

// The first of them, which Halide cannot see into.
inline Expr opaque(const std::vector<Expr>& scalars) {
  return hi::Call::make(scalars[0].type(), kPickLanes, planning::joined(scalars, {Expr(0)}), hi::Call::PureExtern);
}

inline Expr displaced(const Expr& corner, const Expr& steps) { return opaque({corner + steps, corner}); }

// Undefined for any other coordinate.
inline Expr corner_of(const Expr& coordinate) {
  const auto* call = coordinate.as<hi::Call>();
  return call && call->name == kPickLanes && call->type.is_scalar() && call->args.size() == 3 ? call->args[1] : Expr();
}

}  // namespace tilewright::lowering
