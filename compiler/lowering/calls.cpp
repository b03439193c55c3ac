#include "compiler/lowering/calls.h"

#include <array>

namespace tilewright::lowering {
namespace {

using hi::Call;
using Mode = planning::Store::Mode;

constexpr std::string_view kRead = "read.";
constexpr std::string_view kCarried = "carried.";
constexpr const char* kRequirement = "requirement";
constexpr std::array<std::string_view, 3> kWrite = {"write.", "atomic_add.", "atomic_max."};
constexpr std::array<std::string_view, 4> kInstruction = {"ptx_pure:", "ptx_value:", "ptx_update:", "ptx:"};

Expr effect(const std::string& name, const std::vector<Expr>& arguments, Type type = Halide::Int(32)) {
  return Call::make(type, name, arguments, Call::Extern);
}

}  // namespace

Expr read_call(const std::string& tensor, Type unit, const std::vector<Expr>& coordinates, bool also_writes) {
  return Call::make(unit, std::string(kRead) + tensor, coordinates, also_writes ? Call::Extern : Call::PureExtern);
}

Expr write_call(const std::string& tensor, Mode mode, const Expr& guard, const Expr& value,
                const std::vector<Expr>& coordinates) {
  return effect(std::string(kWrite[static_cast<int>(mode)]) + tensor, planning::joined({guard, value}, coordinates));
}

Expr stores_call(const Expr& result, const std::vector<Expr>& writes) {
  return effect("stores", planning::joined({result}, writes), result.type());
}

Expr barrier_call() { return effect("barrier", {}); }

std::optional<Access> as_read(const Expr& expr) {
  const Call* call = expr.as<Call>();
  if (!call || !call->name.starts_with(kRead)) return std::nullopt;
  return Access{call->name.substr(kRead.size()), call->args};
}

std::optional<Access> as_write(const Expr& expr) {
  const Call* call = expr.as<Call>();
  for (size_t mode = 0; call && mode < kWrite.size(); ++mode) {
    if (!call->name.starts_with(kWrite[mode])) continue;
    return Access{call->name.substr(kWrite[mode].size()),
                  {call->args.begin() + 2, call->args.end()},
                  static_cast<Mode>(mode),
                  call->args[0],
                  call->args[1]};
  }
  return std::nullopt;
}

const Call* as_stores(const Expr& expr) {
  const Call* call = expr.as<Call>();
  return call && call->name == "stores" ? call : nullptr;
}

bool is_barrier(const Expr& expr) { return expr.as<Call>() && expr.as<Call>()->name == "barrier"; }

std::vector<Access> reads_in(const Expr& expr) {
  struct Finder : hi::IRGraphVisitor {
    using IRGraphVisitor::visit;
    void visit(const Call* op) override { as_read(op) ? reads.push_back(*as_read(op)) : IRGraphVisitor::visit(op); }
    std::vector<Access> reads;
  } finder;
  expr.accept(&finder);
  return finder.reads;
}

Expr carried_call(const Carried& value) {
  return effect(std::string(kCarried) + value.func, {value.index, value.initial}, value.initial.type());
}

std::optional<Carried> as_carried(const Expr& expr) {
  const Call* call = expr.as<Call>();
  if (!call || !call->name.starts_with(kCarried)) return std::nullopt;
  return Carried{call->name.substr(kCarried.size()), static_cast<int>(*hi::as_const_int(call->args[0])), call->args[1]};
}

Expr requirement(const std::vector<Expr>& elements) { return effect(kRequirement, elements); }
bool is_requirement(const Expr& expr) { return expr.as<Call>() && expr.as<Call>()->name == kRequirement; }

Expr ptx(Instruction kind, Type type, const std::string& text, const std::vector<Expr>& arguments) {
  return Call::make(type, std::string(kInstruction[static_cast<int>(kind)]) + text, arguments,
                    kind == Instruction::Pure ? Call::PureExtern : Call::Extern);
}

Stmt ptx(const std::string& text, const std::vector<Expr>& arguments) {
  return hi::Evaluate::make(ptx(Instruction::Effect, Halide::Int(32), text, arguments));
}

std::optional<std::pair<Instruction, std::string>> as_ptx(const Call* call) {
  for (size_t kind = 0; kind < kInstruction.size(); ++kind) {
    if (call->name.starts_with(kInstruction[kind])) {
      return std::pair(static_cast<Instruction>(kind), call->name.substr(kInstruction[kind].size()));
    }
  }
  return std::nullopt;
}

std::string operand_list(int first, int count) {
  std::string text = "{";
  for (int i = 0; i < count; ++i) text += (i == 0 ? "$" : ", $") + std::to_string(first + i);
  return text + "}";
}

}  // namespace tilewright::lowering
