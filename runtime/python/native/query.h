// SQL from Python, through the runtime's own SQLite.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewright::python {

// Takes a list or a dictionary of parameters. Gives the columns' names, and a list for each row.
nanobind::tuple query(const nanobind::bytes& path, const nanobind::str& sql, nanobind::handle parameters);

}  // namespace tilewright::python
