// A call from Python: `op(x, w, g=4, out=y)`.
#pragma once

#include <nanobind/nanobind.h>

#include "runtime/dispatch/operator.h"
#include "runtime/python/native/layouts.h"

namespace tilewright::python {

struct Operator : runtime::Operator {
  using runtime::Operator::Operator;

  OutputLayouts layouts;
  // Guarded by the GIL.
  bool has_warned_of_layout = false;
  bool has_warned_of_sizes = false;
};

// Takes a tuple, and a dictionary or null. Gives None, the output or a tuple of the outputs.
nanobind::object call(Operator& op, nanobind::handle positional, nanobind::handle keywords);

// What `call` would run, as (config, interval, launches, workspace bytes). It loads the code.
nanobind::tuple select(Operator& op, const nanobind::args& positional, const nanobind::kwargs& keywords);

}  // namespace tilewright::python
