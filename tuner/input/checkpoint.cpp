#include "tuner/input/checkpoint.h"

#include <spdlog/spdlog.h>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "runtime/dispatch/dlpack.h"
#include "runtime/plan/describe.h"
#include "runtime/weights/names.h"
#include "runtime/weights/safetensors.h"

namespace tilewright::tuner {
namespace {

reference::HostTensor read_weight(const runtime::FileTensor& stored, const plan::Parameter& parameter,
                                  const plan::Signature& signature) {
  const auto is_right = [&](const plan::Formula& declared, int64_t extent) {
    return declared.kind != plan::Formula::Kind::Constant || declared.value == extent || is_packed(parameter.type);
  };
  const bool has_type =
      stored.type && runtime::match_type(runtime::dl_type_of(*stored.type), parameter.type) != runtime::TypeMatch::None;
  if (!has_type || !std::ranges::equal(parameter.shape, stored.shape, is_right)) {
    throw UserError(fmt::format("{}: the weight {} is {}{}, but {} declares {}; convert it, or tune for it",
                                stored.file->path(), stored.name, stored.type_name,
                                plan::describe_extents(stored.shape), signature.name, describe(parameter, signature)));
  }
  reference::HostTensor tensor(is_packed(parameter.type) ? ElementType::U8 : parameter.type, stored.shape);
  stored.file->read(tensor.data(), stored.offset, stored.bytes, stored.name);
  return tensor;
}

}  // namespace

void add_weights(GivenTensors& given, const ir::Operator& op, const std::vector<std::string>& paths) {
  std::map<std::string, runtime::FileTensor> stored;
  for (const std::string& path : paths) {
    for (const runtime::FileTensor& tensor : runtime::list_safetensors(path)) {
      stored[tensor.name] = tensor;
      for (const std::string& name : tensor.other_names) stored[name] = tensor;
    }
  }
  std::vector<std::string> names;
  names.reserve(stored.size());
  for (const auto& [name, tensor] : stored) names.push_back(name);

  const plan::Signature signature = ir::signature_of(op);
  const std::vector<std::string> found = runtime::match_names(runtime::wanted_names(signature), names);
  std::vector<std::string> missing;
  const size_t given_before = given.size();
  for (int i = 0; i < std::ssize(found); ++i) {
    const plan::Parameter& parameter = signature.parameters[i];
    if (given.contains(i)) continue;
    if (!found[i].empty()) given[i] = read_weight(stored[found[i]], parameter, signature);
    if (found[i].empty() && parameter.role == plan::Role::Const && !parameter.optional)
      missing.push_back(parameter.name);
  }
  if (!missing.empty()) {
    throw UserError(fmt::format("--weights: {} has no tensor for {}; add it under that name, or give it by --in",
                                fmt::join(paths, " with "), runtime::some_of(missing)));
  }
  if (given.size() == given_before)
    spdlog::warn("--weights: none of its names is that of an input that {} still needs", op.name);
}

}  // namespace tilewright::tuner
