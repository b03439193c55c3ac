// A call from Python: `op(x, w, g=4, out=y)`.
#pragma once

#include <nanobind/nanobind.h>

#include "runtime/dispatch/operator.h"

namespace tilewright::python {

// Gives None, the output or a tuple of the outputs.
nanobind::object call(runtime::Operator& op, const nanobind::args& positional, const nanobind::kwargs& keywords);

// What `call` would run, as (config, interval, launches, workspace bytes). It loads the code.
nanobind::tuple select(runtime::Operator& op, const nanobind::args& positional, const nanobind::kwargs& keywords);

}  // namespace tilewright::python
