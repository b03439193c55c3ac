#include <llvm/Config/llvm-config.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/MDBuilder.h>

#include "compiler/backend/emitter.h"
#include "compiler/error.h"

namespace tilewright::backend {
namespace {

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr int kSharedAlignment = 1024;  // What the widest swizzle needs.
constexpr int kTensorMapBytes = 128;

void annotate(llvm::Function* function, const std::string& key, llvm::Metadata* value) {
  llvm::LLVMContext& context = function->getContext();
  function->getParent()
      ->getOrInsertNamedMetadata("nvvm.annotations")
      ->addOperand(
          llvm::MDNode::get(context, {llvm::ValueAsMetadata::get(function), llvm::MDString::get(context, key), value}));
}

llvm::Metadata* number(llvm::LLVMContext& context, int value) {
  return llvm::ValueAsMetadata::get(llvm::ConstantInt::get(llvm::Type::getInt32Ty(context), value));
}

// LLVM moved these properties from metadata to attributes, one release at a time; each release ignores the other form.
void describe(llvm::Function* function, const lowering::LoweredKernel& kernel, const std::vector<unsigned>& maps) {
  llvm::LLVMContext& context = function->getContext();
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->addFnAttr("nvvm.maxntid", std::to_string(kernel.threads));
  annotate(function, "maxntidx", number(context, kernel.threads));
  if (kernel.blocks_per_processor > 0) {
    function->addFnAttr("nvvm.minctasm", std::to_string(kernel.blocks_per_processor));
    annotate(function, "minctasm", number(context, kernel.blocks_per_processor));
  }
  std::vector<llvm::Metadata*> positions;
  for (unsigned map : maps) {
    function->addParamAttr(map, llvm::Attribute::get(context, "nvvm.grid_constant"));
    positions.push_back(number(context, map + 1));
  }
  if (LLVM_VERSION_MAJOR < 22 && !maps.empty())
    annotate(function, "grid_constant", llvm::MDNode::get(context, positions));
}

}  // namespace

Emitter::Emitter(llvm::Module& module, const lowering::LoweredKernel& kernel)
    : module_(module), kernel_(kernel), builder_(module.getContext()) {}

llvm::Type* Emitter::type_of(Halide::Type type) {
  if (type.is_bfloat()) return builder_.getBFloatTy();
  if (!type.is_float()) return builder_.getIntNTy(type.bits());
  return type.bits() == 16 ? builder_.getHalfTy() : type.bits() == 32 ? builder_.getFloatTy() : builder_.getDoubleTy();
}

void Emitter::declare() {
  std::vector<llvm::Type*> types;
  std::vector<unsigned> maps;
  for (const lowering::Symbol& symbol : kernel_.arguments) {
    const bool is_map = symbol.argument.kind == plan::Argument::Kind::TensorMap;
    if (is_map) maps.push_back(types.size());
    types.push_back(symbol.type.is_handle() ? builder_.getPtrTy(is_map ? 0 : kGlobalSpace) : type_of(symbol.type));
  }
  function_ = llvm::Function::Create(llvm::FunctionType::get(builder_.getVoidTy(), types, false),
                                     llvm::Function::ExternalLinkage, kernel_.name, module_);
  function_->setConvergent();
  describe(function_, kernel_, maps);
  builder_.SetInsertPoint(llvm::BasicBlock::Create(builder_.getContext(), "", function_));

  for (llvm::Argument& argument : function_->args()) {
    const lowering::Symbol& symbol = kernel_.arguments[argument.getArgNo()];
    if (symbol.argument.kind == plan::Argument::Kind::TensorMap) {
      argument.addAttrs(llvm::AttrBuilder(builder_.getContext())
                            .addByValAttr(llvm::ArrayType::get(builder_.getInt8Ty(), kTensorMapBytes))
                            .addAlignmentAttr(64));
    } else if (symbol.type.is_handle()) {
      buffers_.push(symbol.name, {&argument, kernel_.aligned.contains(symbol.tensor) ? lowering::kVectorBytes : 1});
    }
    variables_.push(symbol.name,
                    {symbol.type.is_handle() ? builder_.CreatePtrToInt(&argument, builder_.getInt64Ty()) : &argument});
  }
}

void Emitter::emit() {
  declare();
  const auto special_register = [&](const char* name, llvm::Intrinsic::ID id, int limit) {
    llvm::CallInst* read = builder_.CreateIntrinsic(builder_.getInt32Ty(), id, {});
    read->setMetadata(llvm::LLVMContext::MD_range,
                      llvm::MDBuilder(builder_.getContext()).createRange(llvm::APInt(32, 0), llvm::APInt(32, limit)));
    variables_.push(name, {read});
  };
  special_register(lowering::kThreadNumber, llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, kernel_.threads);
  special_register(lowering::kBlockNumber, llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, INT32_MAX);

  llvm::GlobalVariable* shared = module_.getGlobalVariable(lowering::kSharedBase);
  if (!shared) {
    shared = new llvm::GlobalVariable(module_, llvm::ArrayType::get(builder_.getInt8Ty(), 0), false,
                                      llvm::GlobalValue::ExternalLinkage, nullptr, lowering::kSharedBase, nullptr,
                                      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    shared->setAlignment(llvm::Align(kSharedAlignment));
  }
  variables_.push(lowering::kSharedBase, {builder_.CreatePtrToInt(shared, builder_.getInt32Ty())});
  for (const auto& [name, offset] : kernel_.shared.offsets) {
    buffers_.push(name, {builder_.CreateConstGEP1_32(builder_.getInt8Ty(), shared, offset), lowering::kVectorBytes});
  }
  statement(kernel_.body);
  builder_.CreateRetVoid();
}

void Emitter::statement(const hi::Stmt& s) {
  const auto run = [&](const hi::Stmt& body) -> std::function<Lanes()> {
    if (!body.defined()) return {};
    return [this, body] { return statement(body), Lanes{}; };
  };
  if (const auto* let = s.as<hi::LetStmt>()) {
    const hi::ScopedBinding binding(variables_, let->name, value(let->value));
    statement(let->body);
  } else if (const auto* block = s.as<hi::Block>()) {
    statement(block->first);
    statement(block->rest);
  } else if (const auto* choice = s.as<hi::IfThenElse>()) {
    branch(scalar(choice->condition), run(choice->then_case), run(choice->else_case));
  } else if (const auto* repetition = s.as<hi::For>()) {
    loop(repetition);
  } else if (const auto* allocation = s.as<hi::Allocate>()) {
    allocate(allocation);
  } else if (const auto* write = s.as<hi::Store>()) {
    store(write);
  } else if (const auto* marker = s.as<hi::ProducerConsumer>()) {
    statement(marker->body);
  } else if (const auto* effect = s.as<hi::Evaluate>()) {
    value(effect->value);
  } else {
    throw InternalError("the GPU back end met a statement that lowering should have removed");
  }
}

Emitter::Lanes Emitter::branch(llvm::Value* condition, const std::function<Lanes()>& then,
                               const std::function<Lanes()>& otherwise) {
  const auto run = [](const std::function<Lanes()>& side) { return side ? side() : Lanes{}; };
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) return run(known->isOne() ? then : otherwise);
  std::array<llvm::BasicBlock*, 3> blocks{};
  for (llvm::BasicBlock*& block : blocks) block = llvm::BasicBlock::Create(builder_.getContext(), "", function_);
  builder_.CreateCondBr(condition, blocks[0], blocks[1]);
  std::array<Lanes, 2> results;
  for (int side = 0; side < 2; ++side) {
    builder_.SetInsertPoint(blocks[side]);
    results[side] = run(side == 0 ? then : otherwise);
    blocks[side] = builder_.GetInsertBlock();
    builder_.CreateBr(blocks[2]);
  }
  builder_.SetInsertPoint(blocks[2]);
  Lanes merged;
  for (size_t lane = 0; lane < results[0].size(); ++lane) {
    llvm::PHINode* phi = builder_.CreatePHI(results[0][lane]->getType(), 2);
    for (int side = 0; side < 2; ++side) phi->addIncoming(results[side][lane], blocks[side]);
    merged.push_back(phi);
  }
  return merged;
}

void Emitter::loop(const hi::For* op) {
  llvm::Value* first = scalar(op->min);
  llvm::Value* count = scalar(op->extent);
  const auto iteration = [&](llvm::Value* number) {
    const hi::ScopedBinding binding(variables_, op->name, Lanes{builder_.CreateNSWAdd(first, number)});
    statement(op->body);
  };
  if (op->for_type == hi::ForType::Unrolled) {
    for (int i = 0; i < llvm::cast<llvm::ConstantInt>(count)->getSExtValue(); ++i) iteration(builder_.getInt32(i));
    return;
  }
  const auto iterate = [&] {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    auto* body = llvm::BasicBlock::Create(builder_.getContext(), "", function_);
    auto* after = llvm::BasicBlock::Create(builder_.getContext(), "", function_);
    builder_.CreateBr(body);
    builder_.SetInsertPoint(body);
    llvm::PHINode* number = builder_.CreatePHI(builder_.getInt32Ty(), 2);
    number->addIncoming(builder_.getInt32(0), before);
    iteration(number);
    llvm::Value* next = builder_.CreateAdd(number, builder_.getInt32(1), "", true, true);
    number->addIncoming(next, builder_.GetInsertBlock());
    llvm::Instruction* back_edge = builder_.CreateCondBr(builder_.CreateICmpSLT(next, count), body, after);
    // Unrolling is the schedule's decision.
    llvm::LLVMContext& context = builder_.getContext();
    llvm::MDNode* properties = llvm::MDNode::getDistinct(
        context, {nullptr, llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"))});
    properties->replaceOperandWith(0, properties);
    back_edge->setMetadata(llvm::LLVMContext::MD_loop, properties);
    builder_.SetInsertPoint(after);
    return Lanes{};
  };
  branch(builder_.CreateICmpSGT(count, builder_.getInt32(0)), iterate, {});
}

void Emitter::allocate(const hi::Allocate* op) {
  const int count = op->constant_allocation_size();
  if (count == 0) throw InternalError("the size of " + op->name + " is not a constant");
  llvm::IRBuilder<> entry(&function_->getEntryBlock(), function_->getEntryBlock().begin());
  const hi::ScopedBinding binding(buffers_, op->name,
                                  Buffer{entry.CreateAlloca(llvm::ArrayType::get(type_of(op->type), count))});
  statement(op->body);
}

}  // namespace tilewright::backend
