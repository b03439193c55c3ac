#include "runtime/dispatch/operator.h"

#include "runtime/dispatch/arguments.h"
#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/overloads.h"
#include "runtime/dispatch/sizes.h"
#include "runtime/error.h"
#include "runtime/plan/describe.h"

namespace tilewright::runtime {
namespace {

tw_shape shape_of(const plan::Parameter& parameter, const plan::Signature& signature, std::span<const int64_t> sizes) {
  tw_shape shape{dl_type_of(parameter.type), static_cast<int>(parameter.shape.size())};
  double elements = 1;
  bool is_possible = true;
  for (int axis = 0; axis < shape.rank; ++axis) {
    shape.extents[axis] = stored_extent(parameter, axis, sizes);
    is_possible &= shape.extents[axis] >= 0 && shape.extents[axis] <= plan::kMaxExtent;
    elements *= static_cast<double>(shape.extents[axis]);
  }
  if (!is_possible || elements > plan::kMaxElements) {
    fail(Status::InvalidArgument, signature.name, ": ", describe(parameter, signature), " would be ",
         plan::describe_extents(stored_shape(parameter, sizes)), " for ", describe_sizes(sizes, signature),
         "; extents must be from 0 to ", plan::kMaxExtent, ", with at most 2^48 elements");
  }
  return shape;
}

}  // namespace

Operator::Operator(std::shared_ptr<const Database> database, const std::string& name, std::string_view types,
                   DispatchPolicy policy)
    : database_(std::move(database)),
      policy_(std::move(policy)),
      overloads_(with_one_declaration(read_overloads(*database_, name, types))),
      placements_(*database_, overloads_, policy_) {}

Choice Operator::dispatch(const Request& request, Step last_step) {
  const size_t overload = choose_overload(overloads_, request.arguments);
  const BoundArguments bound(overloads_[overload].signature, request.arguments, request.sizes);
  if (bound.writes_nothing()) return {};

  Placements::Scope scope;
  Placement& placement = placements_.enter(bound.ordinal(), scope);
  const Call call{bound.sizes(),  bound.operands(), request.workspace,
                  request.stream, request.overlap,  request.prefetch_const};
  const Choice choice = placement.tables[overload]->choose(call);
  if (last_step == Step::Select) return choice;
  if (last_step == Step::LaunchWithoutWorkspace && choice.workspace_bytes > 0) return choice;

  const Executable* to_launch = last_step == Step::Prepare ? nullptr : choice.executable;
  if (to_launch && choice.fallback != Fallback::None) count_fallback(choice);
  if (choice.workspace_bytes > 0 && !request.workspace) {
    placement.workspaces->launch(to_launch, call, choice.workspace_bytes);
    return choice;
  }
  if (choice.workspace_bytes > 0) {
    bound.check_workspace(request.workspace, request.workspace_bytes, choice.workspace_bytes);
  }
  if (to_launch) to_launch->launch(call);
  return choice;
}

void Operator::count_fallback(const Choice& choice) {
  if (choice.fallback == Fallback::AnyLayout) latest_unmet_ = choice.unmet;
  ++(choice.fallback == Fallback::AnyLayout ? any_layout_calls_ : untuned_size_calls_);
}

void Operator::prepare_all(DLDevice device) {
  Placements::Scope scope;
  const Placement& placement = placements_.enter(ordinal_of(device, "the device to prepare"), scope);
  size_t kernels = 0;
  for (const auto& table : placement.tables) kernels += table->load_all();
  if (kernels == 0) placement.tables.front()->fail_as_untuned({});
}

void Operator::wait(DLDevice gpu, Stream stream) {
  Placements::Scope scope;
  placements_.enter(ordinal_of(gpu, "the device to wait for"), scope);
  cuda::check(cuda::driver().cuStreamSynchronize(stream), "wait for the GPU");
}

const StoredOperator& Operator::infer(const Request& request, std::span<tw_shape> shapes,
                                      std::span<int64_t> sizes) const {
  const StoredOperator& stored = overloads_[choose_overload(overloads_, request.arguments)];
  const plan::Signature& signature = stored.signature;
  bind_sizes(signature, request.arguments, request.sizes, sizes);
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = shape_of(signature.parameters[i], signature, sizes);
  return stored;
}

}  // namespace tilewright::runtime
