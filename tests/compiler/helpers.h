// Short ways to check and run an operator that is written in a test.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "compiler/error.h"
#include "compiler/language/language.h"
#include "compiler/reference/random_inputs.h"
#include "compiler/reference/reference.h"

namespace tilewright {

using Values = std::vector<double>;

inline ir::Operator checked(const std::string& text, const language::TypeBindings& types = {}) {
  return language::check({"test.tw", text}, "", types);
}

// From `x: f32[n]` to `y`, whose type is written with its shape.
inline ir::Operator vector_operator(const std::string& type, const std::string& statements) {
  return checked("op f(x: f32[n]) -> (y: " + type + ") { " + statements + " }");
}

inline constexpr const char* kNoError = "no error";

template <typename Action>
std::string user_error(const Action& action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return kNoError;
}

inline int tensor_number(const ir::Operator& op, const std::string& name) {
  return static_cast<int>(std::ranges::find(op.tensors, name, &ir::Tensor::name) - op.tensors.begin());
}

inline Values values_of(const reference::HostTensor& tensor) {
  Values values(tensor.element_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.real_at(static_cast<int64_t>(i));
  return values;
}

// Inputs that `inputs` leaves out are random.
inline reference::Arguments call_with(const ir::Operator& op, const std::vector<int64_t>& sizes,
                                      const std::map<std::string, Values>& inputs = {}) {
  reference::Arguments arguments = reference::random_arguments(op, sizes, 1);
  for (const auto& [name, values] : inputs) {
    reference::HostTensor& tensor = arguments.tensors.at(tensor_number(op, name));
    EXPECT_EQ(tensor.element_count(), values.size()) << name;
    for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set_real(i, values.at(i));
  }
  return arguments;
}

inline Values result_of(const ir::Operator& op, const std::string& name, const std::vector<int64_t>& sizes,
                        const std::map<std::string, Values>& inputs = {}) {
  return values_of(reference::interpret(op, call_with(op, sizes, inputs)).at(tensor_number(op, name)));
}

}  // namespace tilewright
