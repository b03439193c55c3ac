#include <fmt/format.h>
#include <llvm/IR/InlineAsm.h>

#include <algorithm>
#include <numeric>

#include "compiler/backend/emitter.h"

namespace tilewright::backend {
namespace {

using llvm::Value;

std::string constraint_of(const llvm::Type* type) {
  if (type->isFloatTy() || type->isDoubleTy()) return type->isFloatTy() ? "f" : "d";
  const unsigned bits = type->getPrimitiveSizeInBits();
  return bits == 1 ? "b" : bits == 16 ? "h" : bits == 32 ? "r" : "l";
}

bool is_always(const Value* condition) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(condition);
  return constant && constant->isOne();
}

llvm::Type* piece_type(llvm::Type* unit, int width) {
  return width == 1 ? unit : llvm::FixedVectorType::get(unit, width);
}

}  // namespace

std::pair<int, Emitter::Lanes> Emitter::pieces(const std::string& name, Halide::Type type, const Halide::Expr& index,
                                               const hi::ModulusRemainder& alignment) {
  const Buffer buffer = buffers_.get(name);
  const auto* ramp = index.as<hi::Ramp>();
  int width = 1;
  if (ramp && ramp->base.type().is_scalar() && hi::is_const_one(ramp->stride) && buffer.alignment > type.bytes()) {
    width = std::gcd(std::gcd(alignment.modulus, alignment.remainder),
                     std::gcd(type.lanes(), buffer.alignment / type.bytes()));
  }
  const Lanes indices = value(index);
  Lanes addresses;
  for (int lane = 0; lane < type.lanes(); lane += width) {
    addresses.push_back(builder_.CreateGEP(type_of(type), buffer.pointer, indices[lane]));
  }
  return {width, addresses};
}

Emitter::Lanes Emitter::load(const hi::Load* op, const Lanes& predicate) {
  const auto [width, addresses] =
      pieces(op->name, op->type, op->index, llvm::all_equal(predicate) ? op->alignment : hi::ModulusRemainder());
  // LLVM sees through the halves of words, and not through the lanes of a vector.
  const bool is_in_words = width > 1 && op->type.element_of() == Halide::UInt(16);
  llvm::Type* type = is_in_words ? piece_type(builder_.getInt32Ty(), width / 2) : piece_type(type_of(op->type), width);
  Lanes lanes;
  for (Value* address : addresses) {
    Value* guard = predicate[lanes.size() % predicate.size()];
    Value* piece = is_always(guard) ? builder_.CreateAlignedLoad(type, address, llvm::Align(width * op->type.bytes()))
                                    : guarded_load(type, address, guard);
    const auto part = [&](int i) { return type->isVectorTy() ? builder_.CreateExtractElement(piece, i) : piece; };
    for (int i = 0; i < width; ++i) {
      lanes.push_back(is_in_words
                          ? builder_.CreateTrunc(builder_.CreateLShr(part(i / 2), i % 2 * 16), type_of(op->type))
                          : part(i));
    }
  }
  return lanes;
}

// A predicated instruction rather than a branch, so that the assembler can start many loads before the first use.
Value* Emitter::guarded_load(llvm::Type* type, Value* address, Value* predicate) {
  const int bits = type->getPrimitiveSizeInBits();
  const int words = std::max(bits / 32, 1);
  llvm::Type* word = builder_.getIntNTy(bits < 32 && !type->isIntegerTy(16) ? 16 : 32);
  const bool is_global = address->getType()->getPointerAddressSpace() == 1;
  // Tied results take operand numbers twice.
  const std::string text = fmt::format("@${} ld.{}{}.b{} {}, [${}];", 2 * words, is_global ? "global" : "shared",
                                       words > 1 ? fmt::format(".v{}", words) : "", bits / words,
                                       words > 1 ? lowering::operand_list(0, words) : "$0", 2 * words + 1);
  Lanes operands(words, llvm::ConstantInt::get(word, 0));
  operands.append({predicate, builder_.CreatePtrToInt(address, builder_.getIntNTy(is_global ? 64 : 32))});
  const Lanes loaded = instruction(lowering::Instruction::Update, text, std::vector(words, word), operands, true);
  if (words == 1) return builder_.CreateBitCast(builder_.CreateTrunc(loaded[0], builder_.getIntNTy(bits)), type);
  Value* packed = llvm::PoisonValue::get(piece_type(word, words));
  for (int i = 0; i < words; ++i) packed = builder_.CreateInsertElement(packed, loaded[i], i);
  return builder_.CreateBitCast(packed, type);
}

void Emitter::store(const hi::Store* op) {
  const Lanes lanes = value(op->value);
  const Lanes predicate = value(op->predicate);
  const Halide::Type type = op->value.type();
  const auto places =
      pieces(op->name, type, op->index, llvm::all_equal(predicate) ? op->alignment : hi::ModulusRemainder());
  const int width = places.first;
  for (size_t first = 0; first < lanes.size(); first += width) {
    Value* piece = width == 1 ? lanes[first] : llvm::PoisonValue::get(piece_type(type_of(type), width));
    for (int i = 0; width > 1 && i < width; ++i) piece = builder_.CreateInsertElement(piece, lanes[first + i], i);
    const auto write = [&] {
      builder_.CreateAlignedStore(piece, places.second[first / width], llvm::Align(width * type.bytes()));
      return Lanes{};
    };
    branch(predicate[first], write, {});
  }
}

Emitter::Lanes Emitter::instruction(lowering::Instruction kind, const std::string& text,
                                    const std::vector<llvm::Type*>& results, const Lanes& arguments, bool only_reads) {
  std::vector<std::string> constraints;
  std::vector<llvm::Type*> types;
  constraints.reserve(results.size());
  for (const llvm::Type* result : results) constraints.push_back("=" + constraint_of(result));
  for (Value* argument : arguments) {
    const bool is_tied = kind == lowering::Instruction::Update && types.size() < results.size();
    constraints.push_back(is_tied ? std::to_string(types.size()) : constraint_of(argument->getType()));
    types.push_back(argument->getType());
  }
  const bool is_ordered = kind != lowering::Instruction::Pure;
  if (is_ordered) constraints.emplace_back("~{memory}");
  llvm::Type* result = results.empty()       ? builder_.getVoidTy()
                       : results.size() == 1 ? results[0]
                                             : llvm::StructType::get(builder_.getContext(), results);
  llvm::CallInst* call = builder_.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(result, types, false), text,
                           fmt::format("{}", fmt::join(constraints, ",")), is_ordered && !only_reads),
      arguments);
  call->setDoesNotThrow();
  if (is_ordered && !only_reads) {
    call->setConvergent();
  } else {
    only_reads ? call->setOnlyReadsMemory() : call->setDoesNotAccessMemory();
    call->addFnAttr(llvm::Attribute::WillReturn);
  }
  Lanes lanes;
  for (size_t i = 0; i < results.size(); ++i)
    lanes.push_back(results.size() == 1 ? call : builder_.CreateExtractValue(call, i));
  return lanes;
}

}  // namespace tilewright::backend
