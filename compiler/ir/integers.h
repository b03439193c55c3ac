// What the language's operations give on integers and booleans.
#pragma once

#include <algorithm>
#include <cstdint>

#include "compiler/error.h"
#include "compiler/ir/expr.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::ir {

inline int64_t compute(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::Add: return plan::wrapping_add(a, b);
    case Op::Sub: return plan::wrapping_sub(a, b);
    case Op::Mul: return plan::wrapping_mul(a, b);
    case Op::Div: return plan::floor_div(a, b);
    case Op::Mod: return plan::floor_mod(a, b);
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::And: return a && b;
    case Op::Or: return a || b;
    case Op::BitAnd: return a & b;
    case Op::BitOr: return a | b;
    case Op::BitXor: return a ^ b;
    case Op::ShiftLeft: return b < 0 || b > 63 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(a) << b);
    case Op::ShiftRight: return a >> (b < 0 || b > 63 ? 63 : b);
    default: throw InternalError("not an integer operation of two operands");
  }
}

}  // namespace tilewright::ir
