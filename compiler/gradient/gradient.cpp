#include "compiler/gradient/gradient.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/gradient/replay.h"
#include "compiler/gradient/sweep.h"
#include "compiler/gradient/tidy.h"

namespace tilewright::gradient {
namespace {

using ir::Role;

// Declares `d_NAME` for each float tensor of `forward` that has `role`. Gives their numbers by those in `forward`.
std::map<int, int> declare_gradients(const ir::Operator& forward, Role role, Role gradient_role, ir::Operator& op) {
  std::map<int, int> gradients;
  for (int id = 0; id < forward.tensors.size(); ++id) {
    const ir::Tensor& tensor = forward.tensors[id];
    if (tensor.role != role || !is_float(tensor.type)) continue;
    const std::string name = "d_" + tensor.name;
    if (std::ranges::count(op.tensors, name, &ir::Tensor::name)) {
      throw UserError(
          fmt::format("`{}` cannot be derived: the gradient of `{}` would be called `{}`, like an input; "
                      "rename that input",
                      op.name, tensor.name, name));
    }
    gradients[id] = op.add_tensor({name, gradient_role, tensor.type, tensor.shape});
  }
  return gradients;
}

}  // namespace

ir::Operator differentiate(const ir::Operator& forward) {
  Builder builder;
  ir::Operator& op = builder.op;
  op = {forward.name + ".grad", forward.type_arguments, forward.sizes, {}, {}, forward.index_names, true};
  for (ir::Tensor tensor : forward.tensors) {
    if (tensor.role == Role::InOut) tensor.role = Role::Input;
    if (tensor.role != Role::Output && tensor.role != Role::Let) op.add_tensor(std::move(tensor));
  }
  // The gradient of an `inout` tensor comes in and goes out under one name.
  const std::map<int, int> in_place = declare_gradients(forward, Role::InOut, Role::InOut, op);
  const std::map<int, int> given = declare_gradients(forward, Role::Output, Role::Input, op);
  std::map<int, int> results = declare_gradients(forward, Role::Input, Role::Output, op);
  if (in_place.empty() && given.empty()) {
    throw UserError(
        fmt::format("`{}` cannot be derived: `{}` has no float output; a gradient needs one", op.name, forward.name));
  }
  results.insert(in_place.begin(), in_place.end());
  if (results.empty()) {
    throw UserError(
        fmt::format("`{}` cannot be derived: `{}` has no float tensor input that is not `const`; remove "
                    "`const` from the one to train",
                    op.name, forward.name));
  }

  const Replay replayed = replay(forward, builder);
  std::set<int> wanted;
  for (const auto& [input, result] : results) wanted.insert(input);
  Sweep sweep(builder, wanted);
  for (const auto& [output, gradient] : given) sweep.seed(replayed.latest[output], gradient);
  for (const auto& [tensor, gradient] : in_place) {
    const Context loops = builder.loops_over(op.tensors[gradient].shape);
    const int copy = builder.add_let(op.tensors[gradient].name, ir::value_type(op.tensors[gradient].type),
                                     op.tensors[gradient].shape);
    builder.define(copy, loops, builder.read(gradient, ir::indices_of(loops)));
    sweep.seed(replayed.latest[tensor], copy);
  }
  sweep.run(replayed.source_names);
  for (const auto& [input, result] : results) sweep.store(input, result);
  tidy(op);
  return std::move(op);
}

}  // namespace tilewright::gradient
