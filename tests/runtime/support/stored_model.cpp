#include "tests/runtime/support/stored_model.h"

#include <numeric>

#include "runtime/error.h"
#include "tests/runtime/support/formulas.h"

namespace tilewright::test {
namespace {

using namespace plan;
using runtime::concat;

constexpr const char* kAccumulatePiece = "accumulate__00000000000000bb";
constexpr const char* kScalePiece = "scale__00000000000000cc";

Parameter vector_named(const std::string& name, Role role, int extent = 0) {
  return {name, role, ElementType::F32, {size(extent)}};
}

// It passes whether it may prefetch, for a mock to see.
Tuning adding(const Signature& signature, int sum) {
  using Kind = Argument::Kind;
  runtime::StoredKernel kernel = strided_scale("strided");
  kernel.plan.launches = {{.entry = "add",
                           .blocks = size(0),
                           .arguments = {{.kind = Kind::Pointer, .pointer = {0}},
                                         {.kind = Kind::Int64, .value = stride(0, 0)},
                                         {.kind = Kind::Pointer, .pointer = {1}},
                                         {.kind = Kind::Pointer, .pointer = {sum}},
                                         {.kind = Kind::Int32, .value = Formula::leaf(Formula::Kind::PrefetchConst)}}}};
  runtime::StoredKernel dense = kernel;
  dense.config = "dense";
  dense.plan.preconditions = {{equal(stride(0, 0), number(1)), "a is dense"}};
  return {signature, {{{{1, 4096}}, {dense, kernel}}}};
}

}  // namespace

Model stack_model(int layers, const std::string& name) {
  Model model{{name, {"n", "m"}}};
  const auto parameter = [&](const Parameter& declared) {
    model.signature.parameters.push_back(declared);
    return Value{Value::Kind::Parameter, static_cast<int>(model.signature.parameters.size()) - 1};
  };
  const auto temporary = [&](bool prepared, int extent = 0) {
    model.temporaries.push_back({concat("t", model.temporaries.size()), ElementType::F32, {size(extent)}, prepared});
    return Value{Value::Kind::Temporary, static_cast<int>(model.temporaries.size()) - 1};
  };
  const auto add = [&](Value a, Value b, Value sum, bool prepares = false) {
    model.calls.push_back({kAddPiece, {a, b, sum}, {size(0)}, prepares, {static_cast<int>(model.calls.size()) + 1}});
    return sum;
  };
  const Value x = parameter(vector_named("x", Role::Input));
  const Value z = parameter(vector_named("z", Role::Input, 1));
  const Value factor = parameter({"factor", Role::Scalar, ElementType::F32});
  const Value total = parameter(vector_named("total", Role::InOut));
  std::vector<Value> w(layers);
  for (int i = 0; i < layers; ++i) w[i] = parameter(vector_named(concat("layers_", i, "_w"), Role::Const));
  const Value y = parameter(vector_named("y", Role::Output));
  const Value u = parameter(vector_named("u", Role::Output, 1));

  const Value half_way = add(w[0], w[1], temporary(true), true);
  const Value folded = add(half_way, w[1], temporary(true), true);
  // It lives through all the layers.
  const Value scaled = temporary(false, 1);
  model.calls.push_back({kScalePiece, {z, factor, scaled}, {size(1)}});
  Value sum = add(x, folded, temporary(false));
  for (int i = 2; i + 1 < layers; ++i) sum = add(sum, w[i], temporary(false));
  // Here a temporary is passed as `const`.
  add(w.back(), sum, y);
  model.calls.push_back({kAccumulatePiece, {y, total}, {size(0)}});
  model.calls.push_back({kScalePiece, {scaled, factor, u}, {size(1)}});
  return model;
}

std::vector<Tuning> stack_pieces(const std::string& gpu, const std::string& target) {
  const Parameter a = vector_named("a", Role::Input);
  std::vector<Tuning> pieces = {
      adding({kAddPiece, {"n"}, {a, vector_named("b", Role::Const), vector_named("c", Role::Output)}}, 2),
      adding({kAccumulatePiece, {"n"}, {a, vector_named("b", Role::InOut)}}, 1), scale_tuning({twice_scaled()})};
  pieces.back().signature.name = kScalePiece;
  for (Tuning& piece : pieces) piece = gpu.empty() ? piece : on_gpu(piece, gpu, target);
  return pieces;
}

Tuning model_tuning(const Model& model, const std::string& target) {
  return {.signature = model.signature,
          .intervals = {{{{1, 4096}, {0, 4096}}, {{.config = "model", .model = model}}}},
          .target = target,
          .model = runtime::kAnyDevice};
}

StackCall::StackCall(int layers, int64_t rows, int64_t others, DLDevice place)
    : device(place), n(rows), m(others), x(n), z(m, 3), total(n), y(n, -1), u(m, -1) {
  std::iota(x.begin(), x.end(), 1.0F);
  for (int i = 0; i < layers; ++i) weights.emplace_back(n, i + 1);
}

DLTensor StackCall::view(std::vector<float>& values) {
  return {values.data(), device, 1, tw::dtype_of<float>(), &values == &z || &values == &u ? &m : &n};
}

std::vector<DLTensor> StackCall::all_arguments() {
  std::vector<DLTensor> arguments = open_arguments();
  for (std::vector<float>& weight : weights) arguments.insert(arguments.end() - 2, view(weight));
  return arguments;
}

tw::Weights StackCall::weight_set() {
  tw::Weights set(device);
  for (size_t i = 0; i < weights.size(); ++i) set.add(concat("layers.", i, ".w"), view(weights[i]));
  return set;
}

bool StackCall::is_right() const {
  const size_t sum = weights.size() * (weights.size() + 1) / 2 + 2;
  std::vector<float> expected = x;
  for (float& value : expected) value += static_cast<float>(sum);
  return y == expected && u == std::vector<float>(m, 3 * factor * factor * factor * factor);
}

}  // namespace tilewright::test
