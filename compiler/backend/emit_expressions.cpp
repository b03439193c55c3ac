#include <sstream>

#include "compiler/backend/emitter.h"
#include "compiler/error.h"

namespace tilewright::backend {
namespace {

using Halide::Expr;
using hi::Call;
using hi::IRNodeType;
using llvm::CmpInst;
using llvm::Instruction;
using llvm::Value;

[[noreturn]] void unsupported(const Expr& e) {
  std::ostringstream text;
  text << e;
  throw InternalError("the GPU back end cannot emit " + text.str());
}

template <typename... Nodes>
std::pair<Expr, Expr> operands_of(const Expr& e) {
  std::pair<Expr, Expr> operands;
  ((operands = e.as<Nodes>() ? std::pair(e.as<Nodes>()->a, e.as<Nodes>()->b) : operands), ...);
  return operands;
}

}  // namespace

template <typename Operation>
Emitter::Lanes Emitter::each(const Expr& a, const Expr& b, Operation operation) {
  Lanes result = value(a);
  const Lanes other = value(b);
  for (size_t lane = 0; lane < result.size(); ++lane) result[lane] = operation(result[lane], other[lane]);
  return result;
}

Emitter::Lanes Emitter::value(const Expr& e) {
  llvm::Type* type = type_of(e.type());
  switch (e.node_type()) {
    case IRNodeType::IntImm: return {llvm::ConstantInt::getSigned(type, e.as<hi::IntImm>()->value)};
    case IRNodeType::UIntImm: return {llvm::ConstantInt::get(type, e.as<hi::UIntImm>()->value)};
    case IRNodeType::FloatImm: return {llvm::ConstantFP::get(type, e.as<hi::FloatImm>()->value)};
    case IRNodeType::Variable: return variables_.get(e.as<hi::Variable>()->name);
    case IRNodeType::Load: return load(e.as<hi::Load>(), value(e.as<hi::Load>()->predicate));
    case IRNodeType::Call: return call(e.as<Call>());
    case IRNodeType::Let: {
      const hi::ScopedBinding binding(variables_, e.as<hi::Let>()->name, value(e.as<hi::Let>()->value));
      return value(e.as<hi::Let>()->body);
    }
    case IRNodeType::Cast: {
      const Expr& source = e.as<hi::Cast>()->value;
      Lanes lanes = value(source);
      for (Value*& lane : lanes) lane = convert(lane, source.type(), e.type());
      return lanes;
    }
    case IRNodeType::Not: {
      Lanes lanes = value(e.as<hi::Not>()->a);
      for (Value*& lane : lanes) lane = builder_.CreateNot(lane);
      return lanes;
    }
    case IRNodeType::Select: {
      const auto* op = e.as<hi::Select>();
      const Lanes conditions = value(op->condition);
      size_t lane = 0;
      return each(op->true_value, op->false_value, [&](Value* a, Value* b) {
        return builder_.CreateSelect(conditions[lane++ % conditions.size()], a, b);
      });
    }
    case IRNodeType::Broadcast:
    case IRNodeType::Ramp:
    case IRNodeType::Shuffle:
    case IRNodeType::Reinterpret:
    case IRNodeType::VectorReduce: return rearrangement(e);
    default: return integer_operation(e);
  }
}

Emitter::Lanes Emitter::rearrangement(const Expr& e) {
  Lanes result;
  if (const auto* broadcast = e.as<hi::Broadcast>()) {
    const Lanes lanes = value(broadcast->value);
    for (int i = 0; i < broadcast->lanes; ++i) result.append(lanes);
  } else if (const auto* ramp = e.as<hi::Ramp>()) {
    const Lanes base = value(ramp->base);
    const Lanes stride = value(ramp->stride);
    for (int i = 0; i < e.type().lanes(); ++i) {
      Value* steps = llvm::ConstantInt::get(type_of(e.type()), i / base.size());
      result.push_back(builder_.CreateAdd(base[i % base.size()], builder_.CreateMul(stride[i % base.size()], steps), "",
                                          false, !e.type().can_overflow()));
    }
  } else if (const auto* shuffle = e.as<hi::Shuffle>()) {
    Lanes all;
    for (const Expr& vector : shuffle->vectors) all.append(value(vector));
    for (int index : shuffle->indices) result.push_back(all[index]);
  } else if (const auto* reduce = e.as<hi::VectorReduce>()) {
    if (reduce->op != hi::VectorReduce::And || !e.type().is_scalar()) unsupported(e);
    result.push_back(builder_.CreateAnd(value(reduce->value)));
  } else {
    const Lanes source = value(e.as<hi::Reinterpret>()->value);
    if (source.size() % e.type().lanes() != 0) unsupported(e);
    const size_t group = source.size() / e.type().lanes();
    for (size_t first = 0; first < source.size(); first += group) {
      Value* packed = llvm::PoisonValue::get(llvm::FixedVectorType::get(source[0]->getType(), group));
      for (size_t i = 0; i < group; ++i) packed = builder_.CreateInsertElement(packed, source[first + i], i);
      result.push_back(builder_.CreateBitCast(group == 1 ? source[first] : packed, type_of(e.type())));
    }
  }
  return result;
}

Emitter::Lanes Emitter::integer_operation(const Expr& e) {
  const auto operands = operands_of<hi::Add, hi::Sub, hi::Mul, hi::Div, hi::Mod, hi::Min, hi::Max, hi::EQ, hi::NE,
                                    hi::LT, hi::LE, hi::GT, hi::GE, hi::And, hi::Or>(e);
  if (!operands.first.defined() || operands.first.type().is_float()) unsupported(e);
  const Halide::Type type = operands.first.type();
  const bool never_wraps = !type.can_overflow();
  return each(operands.first, operands.second, [&](Value* a, Value* b) -> Value* {
    const auto less = [&](Value* x, Value* y) {
      return type.is_int() ? builder_.CreateICmpSLT(x, y) : builder_.CreateICmpULT(x, y);
    };
    switch (e.node_type()) {
      case IRNodeType::Add: return builder_.CreateAdd(a, b, "", false, never_wraps);
      case IRNodeType::Sub: return builder_.CreateSub(a, b, "", false, never_wraps);
      case IRNodeType::Mul: return builder_.CreateMul(a, b, "", false, never_wraps);
      case IRNodeType::Div: return divide(a, b, type);
      case IRNodeType::Mod: {
        if (type.is_uint()) return builder_.CreateURem(a, b);
        Value* rest = builder_.CreateSub(a, builder_.CreateMul(divide(a, b, type), b));
        return builder_.CreateSelect(builder_.CreateIsNull(b), b, rest);
      }
      case IRNodeType::Min: return builder_.CreateSelect(less(a, b), a, b);
      case IRNodeType::Max: return builder_.CreateSelect(less(a, b), b, a);
      case IRNodeType::EQ: return builder_.CreateICmpEQ(a, b);
      case IRNodeType::NE: return builder_.CreateICmpNE(a, b);
      case IRNodeType::LT: return less(a, b);
      case IRNodeType::GT: return less(b, a);
      case IRNodeType::LE: return builder_.CreateNot(less(b, a));
      case IRNodeType::GE: return builder_.CreateNot(less(a, b));
      case IRNodeType::And: return builder_.CreateAnd(a, b);
      default: return builder_.CreateOr(a, b);
    }
  });
}

// Halide's signed division leaves a remainder that is not negative, and gives 0 for a divisor of 0.
Value* Emitter::divide(Value* a, Value* b, Halide::Type type) {
  if (type.is_uint()) return builder_.CreateUDiv(a, b);
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(b);
  if (constant && !constant->isNegative() && constant->getValue().isPowerOf2()) {
    return builder_.CreateAShr(a, constant->getValue().logBase2());
  }
  Value* a_sign = builder_.CreateAShr(a, type.bits() - 1);
  Value* b_sign = builder_.CreateAShr(b, type.bits() - 1);
  const auto with_b_sign = [&](Value* x) { return builder_.CreateSub(builder_.CreateXor(x, b_sign), b_sign); };
  Value* is_zero = builder_.CreateIsNull(b);
  Value* divisor = builder_.CreateSelect(is_zero, llvm::ConstantInt::get(b->getType(), 1), with_b_sign(b));
  Value* floor = builder_.CreateXor(builder_.CreateUDiv(builder_.CreateXor(a, a_sign), divisor), a_sign);
  return builder_.CreateSelect(is_zero, b, with_b_sign(floor));
}

Value* Emitter::convert(Value* value, Halide::Type from, Halide::Type to) {
  if (to.is_bool() && !from.is_float()) return builder_.CreateIsNotNull(value);
  // LLVM would take f16 and bf16 for one type.
  if (from.is_float() && to.is_float() && from.bits() == 16 && to.bits() == 16) {
    value = builder_.CreateFPExt(value, builder_.getFloatTy());
  }
  llvm::Type* type = type_of(to);
  Value* result =
      builder_.CreateCast(llvm::CastInst::getCastOpcode(value, from.is_int(), type, to.is_int()), value, type);
  // A float out of range is selected away later, and must not poison what is computed from it before that.
  return from.is_float() && !to.is_float() ? builder_.CreateFreeze(result) : result;
}

Emitter::Lanes Emitter::call(const Call* op) {
  if (op->is_intrinsic()) return intrinsic(op);
  std::vector<Lanes> arguments;
  arguments.reserve(op->args.size());
  for (const Expr& argument : op->args) arguments.push_back(value(argument));
  if (op->name == lowering::kPickLanes) {
    const size_t vectors = arguments.size() - op->type.lanes();
    Lanes all;
    Lanes picked;
    for (size_t i = 0; i < vectors; ++i) all.append(arguments[i]);
    for (size_t i = vectors; i < arguments.size(); ++i) picked.push_back(all[*hi::as_const_int(op->args[i])]);
    return picked;
  }
  llvm::Type* type = type_of(op->type);
  const auto assembly = lowering::as_ptx(op);
  if (assembly && assembly->first != lowering::Instruction::Pure) {
    Lanes operands;
    for (const Lanes& argument : arguments) operands.append(argument);
    const int results = assembly->first == lowering::Instruction::Effect ? 0 : op->type.lanes();
    return instruction(assembly->first, assembly->second, std::vector(results, type), operands);
  }
  Lanes result;
  for (int lane = 0; lane < op->type.lanes(); ++lane) {
    Lanes operands;
    for (const Lanes& argument : arguments) operands.push_back(argument[lane]);
    if (assembly) {
      result.push_back(instruction(assembly->first, assembly->second, {type}, operands)[0]);
    } else {
      auto* signature = llvm::FunctionType::get(type, std::vector(operands.size(), type), false);
      result.push_back(builder_.CreateCall(module_.getOrInsertFunction(op->name, signature), operands));
    }
  }
  return result;
}

Emitter::Lanes Emitter::intrinsic(const Call* op) {
  const std::vector<Expr>& args = op->args;
  if (op->is_intrinsic(Call::if_then_else)) {
    const Lanes condition = value(args[0]);
    const bool is_zero_otherwise = args.size() == 2 || hi::is_const_zero(args[2]);
    if (args[1].as<hi::Load>() && is_zero_otherwise) return load(args[1].as<hi::Load>(), condition);
    const Expr otherwise = args.size() == 2 ? hi::make_zero(op->type) : args[2];
    if (!llvm::all_equal(condition)) unsupported(op);
    return branch(condition[0], [&] { return value(args[1]); }, [&] { return value(otherwise); });
  }
  if (op->is_intrinsic(Call::bitwise_not)) return value(args[0] ^ hi::make_const(op->type, -1));
  if (op->is_intrinsic(Call::abs))
    return value(Halide::cast(op->type, Halide::select(args[0] < 0, 0 - args[0], args[0])));

  const std::pair<Call::IntrinsicOp, Instruction::BinaryOps> operations[] = {
      {Call::strict_add, Instruction::FAdd},
      {Call::strict_sub, Instruction::FSub},
      {Call::strict_mul, Instruction::FMul},
      {Call::strict_div, Instruction::FDiv},
      {Call::bitwise_and, Instruction::And},
      {Call::bitwise_or, Instruction::Or},
      {Call::bitwise_xor, Instruction::Xor},
      {Call::shift_left, Instruction::Shl},
      {Call::shift_right, op->type.is_int() ? Instruction::AShr : Instruction::LShr}};
  for (const auto& operation : operations) {
    if (!op->is_intrinsic(operation.first)) continue;
    return each(args[0], args[1], [&](Value* a, Value* b) { return builder_.CreateBinOp(operation.second, a, b); });
  }
  const std::pair<Call::IntrinsicOp, CmpInst::Predicate> comparisons[] = {
      {Call::strict_lt, CmpInst::FCMP_OLT}, {Call::strict_le, CmpInst::FCMP_OLE}, {Call::strict_eq, CmpInst::FCMP_OEQ}};
  for (const auto& comparison : comparisons) {
    if (!op->is_intrinsic(comparison.first)) continue;
    return each(args[0], args[1], [&](Value* a, Value* b) { return builder_.CreateFCmp(comparison.second, a, b); });
  }
  unsupported(op);
}

}  // namespace tilewright::backend
