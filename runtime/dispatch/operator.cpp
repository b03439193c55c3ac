#include "runtime/dispatch/operator.h"

#include "runtime/dispatch/arguments.h"
#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/overloads.h"
#include "runtime/dispatch/sizes.h"
#include "runtime/error.h"
#include "runtime/model/loaded_model.h"
#include "runtime/plan/describe.h"
#include "runtime/weights/binding.h"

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

Operator::Opened::Opened(std::shared_ptr<const Database> from, const std::string& name, std::string_view types,
                         DispatchPolicy how)
    : database(std::move(from)),
      policy(std::move(how)),
      overloads(with_one_declaration(read_overloads(*database, name, types))),
      placements(*database, overloads, policy) {}

Operator::Operator(std::shared_ptr<const Database> database, const std::string& name, std::string_view types,
                   DispatchPolicy policy)
    : opened_(std::make_shared<Opened>(std::move(database), name, types, std::move(policy))),
      overloads_(opened_->overloads) {}

Operator::Operator(const Operator& unbound, std::shared_ptr<Weights> weights) : opened_(unbound.opened_) {
  if (unbound.binding_) {
    fail(Status::InvalidArgument, opened_->overloads.front().signature.name,
         " is bound already; put all its weights in one set, and bind the operator as it was opened");
  }
  binding_ = std::make_unique<Binding>(opened_->overloads, opened_->placements, opened_->policy, std::move(weights));
  overloads_ = binding_->overloads();
}

Operator::~Operator() = default;

std::span<const DLTensor> Operator::all_arguments(const Request& request, Frames::Loan& frame) const {
  if (!binding_) return request.arguments;
  std::vector<DLTensor>& arguments = frame->arguments;
  if (arguments.empty()) binding_->fill(arguments, frame->room);
  for (size_t i = 0; i < request.arguments.size(); ++i)
    arguments[binding_->open_parameters()[i]] = request.arguments[i];
  return arguments;
}

size_t Operator::original_overload(size_t overload) const {
  return binding_ ? binding_->original_overload(overload) : overload;
}

Choice Operator::dispatch(const Request& request, Step last_step) {
  const size_t overload = original_overload(choose_overload(overloads_, request.arguments));
  const plan::Signature& signature = opened_->overloads[overload].signature;
  Frames::Loan frame(frames_);
  const BoundArguments bound(signature, all_arguments(request, frame), request.sizes,
                             binding_ || signature.parameters.size() > plan::kMaxParameters ? &frame->room : nullptr);
  if (bound.writes_nothing()) return {};

  Placements::Scope scope;
  Placement& placement = opened_->placements.enter(bound.ordinal(), scope);
  if (binding_ && &placement != &binding_->placement()) {
    fail(Status::InvalidArgument, signature.name, ": its weights were bound for another device or CUDA context");
  }
  const Call call{bound.sizes(),  bound.operands(), request.workspace,
                  request.stream, request.overlap,  request.prefetch_const || binding_};
  Choice choice = placement.tables[overload]->choose(call);
  const Sequence* sequence = nullptr;
  if (choice.model) {
    sequence = binding_ ? &binding_->sequence_of(*choice.model) : &choice.model->whole();
    sequence->choose(call, frame->sequence, choice);
  }
  if (last_step == Step::Select) return choice;
  if (last_step == Step::LaunchWithoutWorkspace && choice.workspace_bytes > 0) return choice;

  const bool launches = last_step != Step::Prepare;
  const auto launch = [&](const Call& complete) {
    sequence ? sequence->launch(complete, frame->sequence) : choice.executable->launch(complete);
  };
  if (launches && choice.fallback != Fallback::None) count_fallback(choice);
  if (choice.workspace_bytes > 0 && !request.workspace) {
    placement.workspaces->launch(launches ? Launcher(std::cref(launch)) : nullptr, call, choice.workspace_bytes);
    return choice;
  }
  if (choice.workspace_bytes > 0) {
    bound.check_workspace(request.workspace, request.workspace_bytes, choice.workspace_bytes);
  }
  if (launches) launch(call);
  return choice;
}

void Operator::count_fallback(const Choice& choice) {
  if (choice.fallback == Fallback::AnyLayout) latest_unmet_ = choice.unmet;
  ++(choice.fallback == Fallback::AnyLayout ? any_layout_calls_ : untuned_size_calls_);
}

void Operator::prepare_all(DLDevice device) {
  Placements::Scope scope;
  const Placement& placement = opened_->placements.enter(ordinal_of(device, "the device to prepare"), scope);
  size_t kernels = 0;
  for (const auto& table : placement.tables) kernels += table->load_all();
  if (kernels == 0) placement.tables.front()->fail_as_untuned({});

  Frames::Loan frame(frames_);
  all_arguments({}, frame);
  frame->room.make(opened_->overloads.front().signature.parameters.size());
  if (binding_) return binding_->make_room(frame->sequence);
  for (const auto& table : placement.tables) {
    for (const LoadedModel* model : table->coverage({}).models) model->whole().make_room(frame->sequence);
  }
}

void Operator::wait(DLDevice gpu, Stream stream) {
  Placements::Scope scope;
  opened_->placements.enter(ordinal_of(gpu, "the device to wait for"), scope);
  cuda::check(cuda::driver().cuStreamSynchronize(stream), "wait for the GPU");
}

const StoredOperator& Operator::infer(const Request& request, std::span<tw_shape> shapes,
                                      std::span<int64_t> sizes) const {
  const size_t overload = choose_overload(overloads_, request.arguments);
  const StoredOperator& stored = overloads_[overload];
  const plan::Signature& signature = stored.signature;
  Frames::Loan frame(frames_);
  bind_sizes(opened_->overloads[original_overload(overload)].signature, all_arguments(request, frame), request.sizes,
             sizes);
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = shape_of(signature.parameters[i], signature, sizes);
  return stored;
}

}  // namespace tilewright::runtime
