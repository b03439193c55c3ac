#include <sstream>

#include "tests/emulator/arithmetic.h"
#include "tests/emulator/ptx.h"
#include "tests/emulator/translator.h"

namespace tilewright::emulator {
namespace {

using Halide::Expr;
using hi::Call;
using hi::IRNodeType;

[[noreturn]] void unsupported(const Expr& e) {
  std::ostringstream text;
  text << e;
  fault("the emulator cannot run {}", text.str());
}

void append(Values& values, const Values& more) { values.insert(values.end(), more.begin(), more.end()); }

}  // namespace

template <typename Operation>
Values Translator::each(const Expr& a, const Expr& b, Operation operation) {
  Values result = value(a);
  const Values other = value(b);
  for (size_t lane = 0; lane < result.size(); ++lane) result[lane] = operation(result[lane], other[lane]);
  return result;
}

Values Translator::value(const Expr& e) {
  const Type type = type_of(e.type());
  const auto apply = [&](Op op, const auto* node, bool swaps = false) {
    return each(node->a, node->b,
                [&](const Value& a, const Value& b) { return binary(builder_, op, swaps ? b : a, swaps ? a : b); });
  };
  switch (e.node_type()) {
    case IRNodeType::IntImm: return {builder_.constant(type, e.as<hi::IntImm>()->value)};
    case IRNodeType::UIntImm: return {builder_.constant(type, e.as<hi::UIntImm>()->value)};
    case IRNodeType::FloatImm:
      return {convert(builder_, builder_.constant(kF64, std::bit_cast<uint64_t>(e.as<hi::FloatImm>()->value)), type)};
    case IRNodeType::Variable: {
      Values lanes = variables_.get(e.as<hi::Variable>()->name);
      for (Value& lane : lanes) lane.type = type;
      return lanes;
    }
    case IRNodeType::Load: return load(e.as<hi::Load>(), value(e.as<hi::Load>()->predicate));
    case IRNodeType::Call: return call(e.as<Call>());
    case IRNodeType::Let: {
      const hi::ScopedBinding binding(variables_, e.as<hi::Let>()->name, value(e.as<hi::Let>()->value));
      return value(e.as<hi::Let>()->body);
    }
    case IRNodeType::Cast: {
      Values lanes = value(e.as<hi::Cast>()->value);
      for (Value& lane : lanes) lane = convert(builder_, lane, type);
      return lanes;
    }
    case IRNodeType::Select: {
      const auto* op = e.as<hi::Select>();
      const Values conditions = value(op->condition);
      size_t lane = 0;
      return each(op->true_value, op->false_value, [&](const Value& a, const Value& b) {
        return select(builder_, conditions[lane++ % conditions.size()], a, b);
      });
    }
    case IRNodeType::Not: {
      Values lanes = value(e.as<hi::Not>()->a);
      for (Value& lane : lanes) lane = binary(builder_, Op::Xor, lane, 1);
      return lanes;
    }
    case IRNodeType::NE: return value(hi::Not::make(hi::EQ::make(e.as<hi::NE>()->a, e.as<hi::NE>()->b)));
    case IRNodeType::Add: return apply(Op::Add, e.as<hi::Add>());
    case IRNodeType::Sub: return apply(Op::Sub, e.as<hi::Sub>());
    case IRNodeType::Mul: return apply(Op::Mul, e.as<hi::Mul>());
    case IRNodeType::Div: return apply(Op::Div, e.as<hi::Div>());
    case IRNodeType::Mod: return apply(Op::Mod, e.as<hi::Mod>());
    case IRNodeType::Min: return apply(Op::Min, e.as<hi::Min>());
    case IRNodeType::Max: return apply(Op::Max, e.as<hi::Max>());
    case IRNodeType::And: return apply(Op::And, e.as<hi::And>());
    case IRNodeType::Or: return apply(Op::Or, e.as<hi::Or>());
    case IRNodeType::EQ: return apply(Op::Equal, e.as<hi::EQ>());
    case IRNodeType::LT: return apply(Op::Less, e.as<hi::LT>());
    case IRNodeType::LE: return apply(Op::LessEqual, e.as<hi::LE>());
    case IRNodeType::GT: return apply(Op::Less, e.as<hi::GT>(), true);
    case IRNodeType::GE: return apply(Op::LessEqual, e.as<hi::GE>(), true);
    default: return rearrangement(e);
  }
}

// One that later stores do not change. What an empty Update has pinned keeps its registers, for wgmma to hold.
Values Translator::lasting_value(const Expr& e) {
  Values lanes = value(e);
  const auto ptx = e.as<Call>() ? lowering::as_ptx(e.as<Call>()) : std::nullopt;
  const bool is_pinned = ptx && ptx->first == lowering::Instruction::Update && ptx->second.empty();
  for (Value& lane : lanes) {
    if (!is_pinned) {
      lane = builder_.snapshot(lane);
    } else {
      const Value source = std::exchange(lane, builder_.variable(lane.type));
      builder_.assign(lane, source);
    }
  }
  return lanes;
}

Values Translator::rearrangement(const Expr& e) {
  Values result;
  if (const auto* broadcast = e.as<hi::Broadcast>()) {
    const Values lanes = value(broadcast->value);
    for (int i = 0; i < broadcast->lanes; ++i) append(result, lanes);
  } else if (const auto* ramp = e.as<hi::Ramp>()) {
    result = value(ramp->base);
    const Values stride = value(ramp->stride);
    for (size_t i = 0; std::ssize(result) < e.type().lanes(); ++i)
      result.push_back(binary(builder_, Op::Add, result[i], stride[i % stride.size()]));
  } else if (const auto* shuffle = e.as<hi::Shuffle>()) {
    Values all;
    for (const Expr& vector : shuffle->vectors) append(all, value(vector));
    for (int index : shuffle->indices) result.push_back(all[index]);
  } else if (const auto* reduce = e.as<hi::VectorReduce>()) {
    if (reduce->op != hi::VectorReduce::And || !e.type().is_scalar()) unsupported(e);
    for (const Value& lane : value(reduce->value))
      result = {result.empty() ? lane : binary(builder_, Op::And, result[0], lane)};
  } else if (const auto* cast = e.as<hi::Reinterpret>()) {
    result = reinterpret(builder_, value(cast->value), type_of(e.type()));
  } else {
    unsupported(e);
  }
  return result;
}

Values Translator::call(const Call* op) {
  if (op->is_intrinsic()) return intrinsic(op);
  if (lowering::as_ptx(op)) return instruction(op);
  std::vector<Values> arguments;
  for (const Expr& argument : op->args) arguments.push_back(value(argument));
  Values result;
  if (op->name == lowering::kPickLanes) {
    const size_t vectors = arguments.size() - op->type.lanes();
    Values all;
    for (size_t i = 0; i < vectors; ++i) append(all, arguments[i]);
    for (size_t i = vectors; i < arguments.size(); ++i) result.push_back(all[*hi::as_const_int(op->args[i])]);
    return result;
  }
  constexpr std::string_view kLibdevice = "__nv_";
  std::string name = op->name.starts_with("llvm.fma.") ? "fma" : "";
  if (op->name.starts_with(kLibdevice)) {
    name = op->name.substr(kLibdevice.size());
    if (op->type.bits() == 32) name.pop_back();
  }
  if (name.empty()) unsupported(op);
  for (int lane = 0; lane < op->type.lanes(); ++lane) {
    Values operands;
    for (const Values& argument : arguments) operands.push_back(argument[lane]);
    const auto own = library(builder_, name, operands);
    if (!own) unsupported(op);
    result.push_back(*own);
  }
  return result;
}

Values Translator::instruction(const Call* op, const Values& in_place) {
  using Kind = lowering::Instruction;
  const auto [kind, text] = *lowering::as_ptx(op);
  std::vector<Values> arguments;
  for (const Expr& argument : op->args)
    arguments.push_back(arguments.empty() && !in_place.empty() ? in_place : value(argument));
  Values results = kind == Kind::Update
                       ? arguments[0]
                       : Values(kind == Kind::Effect ? 0 : op->type.lanes(), builder_.undefined(type_of(op->type)));
  const auto run = [&, &text = text](Values& operands) {
    builder_.quoting(text, [&] {
      try {
        translate_ptx(builder_, text, operands);
      } catch (const std::exception& error) {
        fault("{}\n  at {}", error.what(), text);
      }
    });
  };
  if (kind != Kind::Pure) {
    Values operands = results;
    for (const Values& argument : arguments) append(operands, argument);
    run(operands);
    return {operands.begin(), operands.begin() + std::ssize(results)};
  }
  for (size_t lane = 0; lane < results.size(); ++lane) {
    Values operands = {results[lane]};
    for (const Values& argument : arguments) operands.push_back(argument.at(lane));
    run(operands);
    results[lane] = operands[0];
  }
  return results;
}

// Only the side that a thread takes is evaluated.
Values Translator::choice(const Call* op) {
  const std::vector<Expr>& args = op->args;
  const Values condition = value(args[0]);
  if (args[1].as<hi::Load>() && (args.size() == 2 || hi::is_const_zero(args[2])))
    return load(args[1].as<hi::Load>(), condition);
  const Expr otherwise = args.size() == 2 ? hi::make_zero(op->type) : args[2];
  if (condition[0].known) return value(*condition[0].known != 0 ? args[1] : otherwise);
  Values result;
  for (int lane = 0; lane < op->type.lanes(); ++lane) result.push_back(builder_.temporary(type_of(op->type)));
  const auto take = [&](const Expr& side) {
    builder_.scoped([&] {
      const Values lanes = value(side);
      for (size_t lane = 0; lane < lanes.size(); ++lane) builder_.assign(result[lane], lanes[lane]);
    });
  };
  builder_.when(condition[0], [&] { take(args[1]); }, [&] { take(otherwise); });
  return result;
}

Values Translator::intrinsic(const Call* op) {
  const std::vector<Expr>& args = op->args;
  if (op->is_intrinsic(Call::if_then_else)) return choice(op);
  if (op->is_intrinsic(Call::bitwise_not))
    return value(op->type.is_bool() ? hi::Not::make(args[0]) : args[0] ^ hi::make_const(op->type, -1));
  if (op->is_intrinsic(Call::abs))
    return value(Halide::cast(op->type, Halide::select(args[0] < 0, 0 - args[0], args[0])));
  const std::pair<Call::IntrinsicOp, Op> operations[] = {
      {Call::strict_add, Op::Add},  {Call::strict_sub, Op::Sub},  {Call::strict_mul, Op::Mul},
      {Call::strict_div, Op::Div},  {Call::strict_lt, Op::Less},  {Call::strict_le, Op::LessEqual},
      {Call::strict_eq, Op::Equal}, {Call::bitwise_and, Op::And}, {Call::bitwise_or, Op::Or},
      {Call::bitwise_xor, Op::Xor}, {Call::shift_left, Op::Shl},  {Call::shift_right, Op::Shr}};
  for (const auto& operation : operations) {
    if (!op->is_intrinsic(operation.first)) continue;
    return each(args[0], args[1],
                [&](const Value& a, const Value& b) { return binary(builder_, operation.second, a, b); });
  }
  unsupported(op);
}

}  // namespace tilewright::emulator
