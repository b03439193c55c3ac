#include "runtime/launch/executable.h"

#include <limits>

#include "runtime/error.h"
#include "runtime/plan/validate.h"

namespace tilewright::runtime {
namespace {

union ArgumentValue {
  uintptr_t address;
  int32_t i32;
  int64_t i64;
  float f32;
  double f64;
};

uintptr_t address_of(const plan::Pointer& pointer, const Call& call, const plan::Bindings& bindings) {
  const bool in_workspace = pointer.parameter == plan::Pointer::kWorkspace;
  const void* base = in_workspace ? call.workspace : call.operands[pointer.parameter].data;
  return reinterpret_cast<uintptr_t>(base) + evaluate(pointer.byte_offset, bindings);
}

ArgumentValue scalar_value(const plan::Operand& operand, ElementType type) {
  if (type == ElementType::F64) return {.f64 = operand.real};
  if (is_float(type)) return {.f32 = static_cast<float>(operand.real)};
  return {.i64 = operand.integer};
}

}  // namespace

Executable::Executable(Device& device, const plan::Signature& signature, plan::Plan plan, const plan::Code& code)
    : plan_(std::move(plan)) {
  validate(signature);
  validate(plan_, signature);
  for (const plan::Parameter& parameter : signature.parameters) parameter_types_.push_back(parameter.type);
  if (!plan_.launches.empty()) module_ = device.load(plan_, code);
}

plan::Bindings Executable::bind(const Call& call, size_t launch) const {
  return {call.sizes, call.operands, module_ ? module_->resident_clusters(launch) : 1, call.prefetch_const};
}

const plan::Condition* Executable::broken_precondition(const Call& call) const {
  return first_broken(plan_.preconditions, bind(call, 0));
}

int64_t Executable::workspace_bytes(const Call& call) const {
  return std::max<int64_t>(evaluate(plan_.workspace_bytes, bind(call, 0)), 0);
}

void Executable::launch(const Call& call, size_t first_launch, size_t end_launch) const {
  ArgumentValue values[plan::kMaxArguments];
  void* pointers[plan::kMaxArguments];
  for (size_t index = first_launch; index < end_launch; ++index) {
    const plan::Launch& launch = plan_.launches[index];
    const plan::Bindings bindings = bind(call, index);
    const int64_t blocks = evaluate(launch.blocks, bindings);
    if (blocks <= 0) continue;
    if (blocks > std::numeric_limits<int32_t>::max()) {
      fail(Status::InvalidArgument, "these sizes need ", blocks, " blocks, and a launch has fewer than 2^31");
    }

    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      using Kind = plan::Argument::Kind;
      const plan::Argument& argument = launch.arguments[i];
      switch (argument.kind) {
        case Kind::Pointer:
        case Kind::TensorMap: values[i].address = address_of(argument.pointer, call, bindings); break;
        case Kind::Int32: values[i].i32 = static_cast<int32_t>(evaluate(argument.value, bindings)); break;
        case Kind::Int64: values[i].i64 = evaluate(argument.value, bindings); break;
        case Kind::Scalar:
          values[i] = scalar_value(call.operands[argument.scalar], parameter_types_[argument.scalar]);
          break;
      }
      pointers[i] = &values[i];
    }
    module_->launch(index, {blocks, pointers, call.stream, call.overlap && launch.overlap}, bindings);
  }
}

}  // namespace tilewright::runtime
