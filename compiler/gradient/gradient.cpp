#include "compiler/gradient/gradient.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/gradient/products.h"
#include "compiler/gradient/replay.h"
#include "compiler/gradient/shifts.h"
#include "compiler/gradient/statistics.h"
#include "compiler/gradient/sweep.h"
#include "compiler/gradient/tidy.h"
#include "compiler/ir/conditions.h"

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

std::string unused_name(std::string name, const ir::Operator& op) {
  while (std::ranges::count(op.tensors, name, &ir::Tensor::name) > 0) name += "_";
  return name;
}

struct Derived {
  ir::Operator op;           // Not yet tidied.
  std::vector<int> latest;   // As in Replay.
  std::map<int, int> taken;  // The inputs that stand for outputs of the forward pass, by their numbers there.
};

Derived derive(const ir::Operator& written, const std::string& suffix, bool takes_outputs) {
  const ir::Operator forward = with_layers_named(written);
  Builder builder;
  ir::Operator& op = builder.op;
  op = forward;
  op.name += suffix;
  op.tensors.clear();
  op.statements.clear();
  op.allows_empty_argmax = true;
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

  std::map<int, int> taken;
  for (const auto& [output, gradient] : takes_outputs ? given : std::map<int, int>()) {
    const ir::Tensor& tensor = forward.tensors[output];
    taken[output] = op.add_tensor({unused_name(tensor.name, op), Role::Input, tensor.type, tensor.shape});
  }

  std::ranges::copy_if(forward.tensors, std::back_inserter(op.tensors),
                       [](const ir::Tensor& tensor) { return ir::as_condition(tensor).has_value(); });
  const Replay replayed = replay(forward, builder);
  ir::ExprMap<ir::Expr> stored;
  for (const auto& [output, input] : taken) stored.merge(stored_quotient(builder, replayed.latest[output], input));
  std::set<int> final_values;
  for (const auto& seeds : {given, in_place}) {
    for (const auto& [tensor, gradient] : seeds) final_values.insert(replayed.latest[tensor]);
  }
  std::set<int> wanted;
  for (const auto& [input, result] : results) wanted.insert(input);
  Sweep sweep(builder, wanted, cancelling_shifts(builder, final_values), std::move(stored));
  for (const auto& [output, gradient] : given) sweep.seed(replayed.latest[output], gradient);
  for (const auto& [tensor, gradient] : in_place) {
    const Context loops = builder.loops_over(op.tensors[gradient].shape);
    const int copy = builder.add_let(op.tensors[gradient].name, ir::value_type(op.tensors[gradient].type),
                                     op.tensors[gradient].shape);
    builder.define(copy, loops, builder.read(gradient, ir::indices_of(loops)));
    sweep.seed(replayed.latest[tensor], copy);
  }
  sweep.run(replayed.loop_targets);
  for (const auto& [input, result] : results) sweep.store(input, result);
  round_computed_operands(op);
  return {std::move(op), {replayed.latest.begin(), replayed.latest.begin() + std::ssize(written.tensors)}, taken};
}

}  // namespace

ir::Operator differentiate(const ir::Operator& forward) {
  ir::Operator op = derive(forward, ".grad", false).op;
  tidy(op);
  return op;
}

Passes differentiate_with_reuse(const ir::Operator& forward) {
  Passes passes{with_statistics_named(forward), {}};
  Derived derived = derive(passes.forward, ".backward", true);
  ir::Operator& backward = passes.backward = std::move(derived.op);
  for (const auto& [output, input] : derived.taken) passes.forward.tensors[output].name = backward.tensors[input].name;

  // Without their definitions, the statistics that are still read are those to save.
  const std::set<int> statistics(derived.latest.begin() + std::ssize(forward.tensors), derived.latest.end());
  std::erase_if(backward.statements,
                [&](const ir::Statement& statement) { return statistics.contains(statement.target); });
  const std::vector<int> new_ids = tidy(backward);
  int count = 0;
  for (size_t id = forward.tensors.size(); id < derived.latest.size(); ++id) {
    const int input = new_ids[derived.latest[id]];
    if (input < 0) continue;
    std::string name = fmt::format("saved_{}", count++);
    while (name != unused_name(name, backward) || name != unused_name(name, forward)) name += "_";
    backward.tensors[input].name = passes.forward.tensors[id].name = name;
    backward.tensors[input].role = Role::Input;
    passes.forward.tensors[id].role = Role::Output;
  }
  passes.forward.name += ".forward";
  tidy(passes.forward);
  tidy(backward);
  return passes;
}

}  // namespace tilewright::gradient
