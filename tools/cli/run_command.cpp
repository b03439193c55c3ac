#include <spdlog/spdlog.h>

#include <filesystem>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "compiler/reference/reference.h"
#include "compiler/reference/stray_indices.h"
#include "tools/cli/device_arguments.h"
#include "tools/cli/stored_operator.h"
#include "tuner/input/files.h"
#include "tuner/input/infer_sizes.h"
#include "tuner/measure/devices.h"

namespace tilewright::cli {
namespace {

using reference::HostTensor;

void require_files(const ir::Operator& op, const tuner::GivenTensors& inputs,
                   const std::map<int, std::string>& outputs) {
  const plan::Signature signature = ir::signature_of(op);
  for (int parameter = 0; parameter < ir::parameter_count(op); ++parameter) {
    const ir::Tensor& tensor = op.tensors[parameter];
    const bool is_optional = signature.parameters[parameter].optional;
    if (tensor.role != ir::Role::Output && !is_optional && !inputs.contains(parameter)) {
      throw UserError(fmt::format("{0} needs '{1}'; add --in {1}={2}{3}", op.name, tensor.name,
                                  tensor.role == ir::Role::Scalar ? "VALUE" : "FILE.npy",
                                  tensor.role == ir::Role::Const ? ", or --weights FILE.safetensors" : ""));
    }
    if (is_written(tensor.role) && outputs.empty()) {
      throw UserError(fmt::format("the result has nowhere to go; add --out {}=FILE.npy", tensor.name));
    }
  }
  std::set<std::filesystem::path> files;
  for (const auto& [parameter, path] : outputs) {
    if (!files.insert(std::filesystem::absolute(path).lexically_normal()).second && path != "/dev/null") {
      throw UserError(fmt::format("--out: two outputs go to {}; give each its own file", path));
    }
  }
}

tuner::Box sizes_of(const ir::Operator& op, const tuner::GivenTensors& inputs, const std::string& shape) {
  tuner::SizeBindings bindings = tuner::parse_shape(shape);
  for (const auto& [name, range] : bindings) {
    if (!range.is_fixed()) throw UserError(fmt::format("--shape: a run needs one value for {}, not a range", name));
  }
  tuner::infer_sizes(op, inputs, bindings);
  return tuner::checked_box(op, bindings);
}

// One for each parameter, and present for those that are written.
using Results = std::vector<HostTensor>;

Results run_winner(const Arguments& arguments, const NamedOperator& named, const reference::Arguments& host) {
  const ir::Operator& op = named.op;
  const int ordinal = device_to_run_on(arguments, tuner::choose_target(arguments.setting("target"), arguments.devices));
  tuner::check_fits(ordinal, op, host.sizes, 1);
  const std::unique_ptr<runtime::Device> device = tuner::open_device(ordinal);
  const DeviceArguments on_device(op, host, *device, ordinal);
  const auto stored = open_stored(arguments.database(), named, dispatch_policy(arguments));
  const runtime::Request request{on_device.tensors(), on_device.sizes()};
  const runtime::Choice choice = stored->select(request);
  spdlog::debug("running {}", choice.config);
  warn_of_fallback(choice, op.name);
  stored->launch(request);

  Results results(host.tensors.size());
  for (int parameter = 0; parameter < std::ssize(results); ++parameter) {
    if (!is_written(op.tensors[parameter].role)) continue;
    results[parameter] = HostTensor(op.tensors[parameter].type, ir::shape_at(op, parameter, host.sizes));
    device->download(results[parameter].data(), on_device.tensors()[parameter].data, on_device.bytes_of(parameter));
  }
  return results;
}

Results run_reference(const Arguments& arguments, const NamedOperator& named, const reference::Arguments& host) {
  require_text(named, "--reference");
  warn_if_idle(arguments.names_database && named.stored_content.empty(), "--db",
               "with --reference, but to find a stored name");
  // The interpreter keeps a position, a value and its error for each result.
  constexpr int kCopies = 4;
  tuner::check_fits(tuner::kHost, named.op, host.sizes, kCopies);
  return reference::interpret(named.op, host);
}

}  // namespace

void run(const Arguments& arguments) {
  const NamedOperator named = find_named(arguments);
  const ir::Operator& op = named.op;
  const tuner::GivenTensors inputs = given_inputs(arguments, op);
  const std::map<int, std::string> outputs = tuner::output_paths(op, arguments.outputs);
  require_files(op, inputs, outputs);
  for (const auto& [parameter, path] : outputs) {
    tuner::refuse_overwriting(path, arguments.database());
    tuner::refuse_overwriting(path, named.subject.source.source.path);
    for (const std::string& weights : arguments.weights) tuner::refuse_overwriting(path, weights);
  }

  const tuner::Box sizes = sizes_of(op, inputs, arguments.setting("shape"));
  tuner::warn_of_overruns(named.subject, sizes);
  reference::Arguments host{tuner::highest_corner(sizes)};
  host.tensors.resize(ir::parameter_count(op));
  for (const auto& [parameter, tensor] : tuner::tensors_at(op, inputs, host.sizes)) host.tensors[parameter] = tensor;

  const Results results = (arguments.reference ? run_reference : run_winner)(arguments, named, host);
  for (const reference::StrayIndex& stray : reference::find_stray_indices(op, host)) spdlog::warn("{}", stray.message);
  for (const auto& [parameter, path] : outputs) tuner::write_tensor(path, results[parameter]);
}

}  // namespace tilewright::cli
