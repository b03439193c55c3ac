#include "compiler/lowering/rounds.h"

#include <fmt/format.h>

#include "compiler/lowering/hardware.h"

namespace tilewright::lowering {
namespace {

constexpr std::string_view kOverwrite = "overwrite.";

Expr shuffled(const Expr& value, const std::string& instruction) {
  if (value.type().bits() == 32) return ptx(Instruction::Value, value.type(), instruction, {value});
  const Expr bits = Halide::reinterpret<uint64_t>(value);
  const auto half = [&](const Expr& word) {
    return Halide::cast<uint64_t>(shuffled(Halide::cast<uint32_t>(word), instruction));
  };
  return Halide::reinterpret(value.type(), half(bits) | (half(bits >> 32) << 32));
}

}  // namespace

Expr overwrite(const Halide::Func& func, const std::vector<Expr>& coordinates, const std::vector<Expr>& values) {
  const std::vector<Expr> arguments = planning::joined({Expr(static_cast<int>(values.size()))}, values);
  return hi::Call::make(Halide::Int(32), std::string(kOverwrite) + func.name(),
                        planning::joined(arguments, coordinates), hi::Call::Extern);
}

Stmt as_overwrite(const Expr& expr) {
  const auto* call = expr.as<hi::Call>();
  if (!call || !call->name.starts_with(kOverwrite)) return {};
  const auto coordinates = call->args.begin() + 1 + *hi::as_const_int(call->args[0]);
  return hi::Provide::make(call->name.substr(kOverwrite.size()), {call->args.begin() + 1, coordinates},
                           {coordinates, call->args.end()}, hi::const_true());
}

Expr after(const std::vector<Expr>& earlier, const Expr& value) {
  return hi::Call::make(value.type(), kOverDomain,
                        planning::joined({hi::common_subexpression_elimination(value)}, earlier), hi::Call::PureExtern);
}

Expr shuffle_up(const Expr& value, int distance) {
  return shuffled(value, fmt::format("shfl.sync.up.b32 $0, $1, {}, 0, -1;", distance));
}

// The third operand has the bits that tell the segments apart, above the highest lane of one.
Expr from_last_lane(const Expr& value, int lanes) {
  return shuffled(value,
                  fmt::format("shfl.sync.idx.b32 $0, $1, {}, {}, -1;", lanes - 1, (kWarpSize - lanes) << 8 | 31));
}

}  // namespace tilewright::lowering
