#include "runtime/dispatch/arguments.h"

#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/sizes.h"
#include "runtime/error.h"
#include "runtime/launch/executable.h"
#include "runtime/plan/describe.h"

namespace tilewright::runtime {

using plan::Parameter;
using plan::Role;

namespace {

[[gnu::always_inline]] inline Footprint point_at(plan::Operand& operand, const DLTensor& tensor,
                                                 const Parameter& parameter, std::string_view owner) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  operand.point_at(reinterpret_cast<void*>(address), {tensor.shape, parameter.shape.size()}, tensor.strides);
  if (!tensor.data && !operand.is_empty()) {
    fail(Status::InvalidArgument, owner, ": the data of ", parameter.name, " is NULL");
  }
  const int unit = unit_bytes(parameter.type);
  if (operand.data && (address & (unit - 1)) != 0) {
    fail(Status::InvalidArgument, owner, ": the address of ", parameter.name, " is not a multiple of its ", unit,
         "-byte elements; pass a copy");
  }
  const std::optional<Footprint> footprint = footprint_of(operand, unit);
  if (!footprint) {
    fail(Status::InvalidArgument, owner, ": ", parameter.name, " spans more than the limit of 2^48 elements");
  }
  return *footprint;
}

}  // namespace

plan::Operand operand_of(const DLTensor& tensor, const Parameter& parameter, std::string_view operator_name) {
  plan::Operand operand{};
  point_at(operand, tensor, parameter, operator_name);
  return operand;
}

BoundArguments::BoundArguments(const plan::Signature& signature, std::span<const DLTensor> arguments,
                               std::span<const tw_size> stated_sizes, Room* room)
    : signature_(signature), ordinal_(kHost) {
  if (room) {
    room->make(arguments.size());
    operands_ = room->operands.data();
    footprints_ = room->footprints.data();
  }
  bind_sizes(signature, arguments, stated_sizes, {sizes_, signature.sizes.size()});
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (room && room->is_settled[i]) continue;
    footprints_[i] = {0, 0};
    if (is_left_out(arguments[i])) {
      bind_left_out(i);
    } else if (signature.parameters[i].role == Role::Scalar) {
      operands_[i] = read_scalar(arguments[i], signature.parameters[i], signature.name);
    } else {
      bind_tensor(i, arguments[i]);
    }
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Role role = signature.parameters[i].role;
    if ((role != Role::Output && role != Role::InOut) || !operands_[i].data) continue;
    writes_nothing_ = false;
    check_written(i);
  }
}

void BoundArguments::bind_left_out(size_t index) {
  const Parameter& parameter = signature_.parameters[index];
  if (!parameter.optional) {
    fail(Status::InvalidArgument, signature_.name, ": the argument ", describe(parameter, signature_), " is missing");
  }
  int64_t shape[plan::kMaxRank];
  for (int axis = 0; axis < std::ssize(parameter.shape); ++axis) shape[axis] = stored_extent(parameter, axis, sizes());
  operands_[index] = plan::Operand::tensor(nullptr, {shape, parameter.shape.size()});
}

// Every GPU can reach managed memory, and DLPack numbers it 0 whichever that is, so it goes where the others are.
void BoundArguments::bind_device(const Parameter& parameter, DLDevice device) {
  const int ordinal = ordinal_of(device, parameter.name);
  const bool is_managed = device.device_type == kDLCUDAManaged;
  if (!placed_by_ || (all_managed_ && !is_managed && ordinal != kHost)) {
    placed_by_ = &parameter;
    ordinal_ = ordinal;
    all_managed_ = is_managed;
  } else if (is_managed ? ordinal_ == kHost : ordinal != ordinal_) {
    fail(Status::InvalidArgument, signature_.name, ": ", parameter.name, " is on ", describe_ordinal(ordinal), ", but ",
         placed_by_->name, " is on ", describe_ordinal(ordinal_), "; put all tensors on one device");
  }
}

void BoundArguments::bind_tensor(size_t index, const DLTensor& tensor) {
  const Parameter& parameter = signature_.parameters[index];
  bind_device(parameter, tensor.device);
  footprints_[index] = point_at(operands_[index], tensor, parameter, signature_.name);
}

void BoundArguments::check_written(size_t index) const {
  const Parameter& written = signature_.parameters[index];
  if (may_repeat_elements(operands_[index])) {
    fail(Status::InvalidArgument, signature_.name, ": ", written.name,
         " is written, but its strides make its elements overlap; pass a tensor that is no broadcast view");
  }
  for (size_t i = 0; i < signature_.parameters.size(); ++i) {
    const Parameter& other = signature_.parameters[i];
    if (!footprints_[index].meets(footprints_[i]) || i == index || other.optional) continue;
    if (are_side_by_side(operands_[index], unit_bytes(written.type), operands_[i], unit_bytes(other.type))) continue;
    fail(Status::InvalidArgument, signature_.name, ": ", written.name, " is written, and overlaps ", other.name,
         "; give it memory of its own");
  }
}

void BoundArguments::check_workspace(const void* workspace, size_t given_bytes, size_t needed_bytes) const {
  const auto address = reinterpret_cast<uintptr_t>(workspace);
  if (given_bytes < needed_bytes || address % kWorkspaceAlignment != 0) {
    fail(Status::InvalidArgument, signature_.name, ": this call needs a workspace of ", needed_bytes,
         " bytes at a multiple of ", kWorkspaceAlignment, ", and was given ", given_bytes, " bytes, ",
         address % kWorkspaceAlignment, " past one");
  }
  for (size_t i = 0; i < signature_.parameters.size(); ++i) {
    if (!footprints_[i].meets({address, address + needed_bytes})) continue;
    fail(Status::InvalidArgument, signature_.name, ": the workspace overlaps ", signature_.parameters[i].name);
  }
}

}  // namespace tilewright::runtime
