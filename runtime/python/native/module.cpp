// tilewright._native. _native.pyi documents it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/overloads.h"
#include "runtime/dispatch/sizes.h"
#include "runtime/error.h"
#include "runtime/plan/describe.h"
#include "runtime/python/native/call.h"
#include "runtime/python/native/query.h"
#include "runtime/python/native/views.h"
#include "runtime/weights/weights.h"

namespace tilewright::python {
namespace {

namespace nb = nanobind;

struct Database {
  std::shared_ptr<const runtime::Database> shared;
};

struct Weights {
  std::shared_ptr<runtime::Weights> shared;
};

DLDevice device_numbered(int gpu_or_minus_one) {
  return gpu_or_minus_one < 0 ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, gpu_or_minus_one};
}

void add_weight(const Weights& weights, const std::string& name, nb::handle tensor) {
  if (!Framework::of(tensor)) {
    runtime::fail(runtime::Status::InvalidArgument, name, " must be a DLPack tensor, not ",
                  nb::inst_name(tensor).c_str());
  }
  std::pmr::monotonic_buffer_resource scratch;
  Views views(0, tensor, name, scratch);
  const DLTensor view = views.view(tensor, name, /*is_written=*/false, /*is_fresh=*/false);
  bool is_writable = true;
  try {
    views.view(tensor, name, /*is_written=*/true, /*is_fresh=*/false);
  } catch (const runtime::Error&) {
    is_writable = false;
  }
  weights.shared->add(name, view, is_writable);
}

Database open_bytes(const nb::bytes& image) {
  struct Owned {
    explicit Owned(std::string copy) : bytes(std::move(copy)), database(bytes.data(), bytes.size()) {}

    std::string bytes;
    runtime::Database database;
  };
  const auto owned = std::make_shared<Owned>(std::string(image.c_str(), image.size()));
  return {{owned, &owned->database}};
}

// A number, a size's name, or (operation, left, right) with the name that Python's `operator` module has for it.
nb::object tree_of(const plan::Formula& formula, const plan::Signature& signature) {
  using Kind = plan::Formula::Kind;
  if (formula.kind == Kind::Constant) return nb::int_(formula.value);
  if (formula.kind == Kind::Size) return nb::cast(signature.sizes[formula.value]);
  constexpr const char* kOperations[] = {"add", "sub", "mul", "floordiv", "mod", "min", "max", "lt", "eq"};
  return nb::make_tuple(kOperations[static_cast<int>(formula.kind) - static_cast<int>(Kind::Add)],
                        tree_of(formula.operands[0], signature), tree_of(formula.operands[1], signature));
}

nb::list parameters_of(const Operator& op) {
  constexpr const char* kRoles[] = {"input", "const", "inout", "output", "scalar"};
  const plan::Signature& signature = op.overloads().front().signature;
  nb::list parameters;
  for (const plan::Parameter& parameter : signature.parameters) {
    nb::list shape;
    for (const plan::Formula& extent : parameter.shape) shape.append(tree_of(extent, signature));
    parameters.append(nb::make_tuple(parameter.name, kRoles[static_cast<int>(parameter.role)],
                                     std::string(name_of(parameter.type)), nb::tuple(shape), parameter.optional,
                                     describe(parameter, signature)));
  }
  return parameters;
}

using Types = std::vector<std::optional<int>>;
using Shapes = std::vector<std::vector<std::optional<int64_t>>>;

std::vector<DLTensor> arguments_of(const Types& types) {
  std::vector<DLTensor> arguments(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (!types[i]) continue;
    if (*types[i] < 0 || *types[i] >= std::ssize(kElementTypeNames)) throw nb::index_error("no such element type");
    arguments[i].dtype = runtime::dl_type_of(static_cast<ElementType>(*types[i]));
  }
  return arguments;
}

std::vector<int> choose_types(const Operator& op, const Types& given) {
  const runtime::StoredOperator& chosen = op.overloads()[choose_overload(op.overloads(), arguments_of(given))];
  std::vector<int> types;
  types.reserve(given.size());
  for (const plan::Parameter& parameter : chosen.signature.parameters)
    types.push_back(static_cast<int>(parameter.type));
  return types;
}

std::vector<int64_t> solve_sizes(const Operator& op, const Types& types, const Shapes& shapes,
                                 const std::map<std::string, int64_t>& stated) {
  std::vector<DLTensor> arguments = arguments_of(types);
  plan::Signature signature = op.overloads()[choose_overload(op.overloads(), arguments)].signature;
  signature.requirements.clear();
  std::vector<std::array<int64_t, plan::kMaxRank>> extents(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!types[i]) continue;
    std::vector<plan::Formula>& declared = signature.parameters[i].shape;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const std::optional<int64_t> extent = shapes.at(i).at(axis);
      extents[i][axis] = extent.value_or(0);
      if (!extent) declared[axis] = {};  // The constant 0.
    }
    arguments[i].ndim = static_cast<int>(declared.size());
    arguments[i].shape = extents[i].data();
  }
  std::vector<tw_size> named;
  named.reserve(stated.size());
  for (const auto& [name, value] : stated) named.push_back({name.c_str(), value});
  std::vector<int64_t> sizes(signature.sizes.size());
  runtime::bind_sizes(signature, arguments, named, sizes);
  return sizes;
}

std::map<std::string, std::string> contents_of(const Operator& op) {
  std::map<std::string, std::string> contents;
  for (const runtime::StoredOperator& stored : op.overloads()) contents[stored.types] = stored.content;
  return contents;
}

void set_error(const runtime::Error& error) {
  const nb::object kinds = nb::module_::import_("tilewright.errors").attr("BY_STATUS");
  // A path need not be UTF-8.
  const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
  PyErr_SetObject(nb::object(kinds[nb::int_(static_cast<int>(error.status()))]).ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const runtime::Error& error) {
    set_error(error);
  }
}

// The type's own slot. As a bound method, a call would have its arguments looked up and copied twice more.
PyObject* call_slot(PyObject* self, PyObject* positional, PyObject* keywords) {
  try {
    if (!nb::inst_ready(self)) throw std::logic_error("the operator is not initialised");
    try {
      return call(*nb::inst_ptr<Operator>(self), positional, keywords).release().ptr();
    } catch (const runtime::Error& error) {
      set_error(error);
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

const PyType_Slot kOperatorSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {}};

}  // namespace

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  // PyTorch's registry holds operators until after the interpreter has gone.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = tw_version();
  nb::list type_names;
  for (const std::string_view name : kElementTypeNames) type_names.append(std::string(name));
  module.attr("ELEMENT_TYPES") = nb::tuple(type_names);

  module.def("query", query);

  nb::class_<Database>(module, "Database")
      .def_static("from_file",
                  [](const nb::bytes& path) {
                    return Database{std::make_shared<runtime::Database>(std::string(path.c_str(), path.size()))};
                  })
      .def_static("from_bytes", open_bytes)
      .def("operator_names", [](const Database& self) { return self.shared->operator_names(); });

  nb::class_<Weights>(module, "Weights")
      .def("__init__",
           [](Weights* self, int ordinal) {
             new (self) Weights{std::make_shared<runtime::Weights>(device_numbered(ordinal))};
           })
      .def("add", add_weight)
      .def("add_file",
           [](const Weights& self, const nb::bytes& path) { self.shared->add_file({path.c_str(), path.size()}); });

  nb::class_<Operator>(module, "Operator", nb::type_slots(kOperatorSlots))
      .def("__init__",
           [](Operator* self, const Database& database, const std::string& name, const std::string& types,
              bool allow_untuned_sizes, bool allow_sibling_device, const std::string& target) {
             new (self) Operator(database.shared, name, types, {allow_untuned_sizes, allow_sibling_device, target});
           })
      .def("__init__",
           [](Operator* self, const Operator& unbound, const Weights& weights) {
             const nb::gil_scoped_release released;
             new (self) Operator(unbound, weights.shared);
           })
      .def("_select", select)
      .def("_prepare_all", [](Operator& self, int ordinal) { self.prepare_all(device_numbered(ordinal)); })
      .def("_parameters", parameters_of)
      .def("_sizes", [](const Operator& self) { return self.overloads().front().signature.sizes; })
      .def("_contents", contents_of)
      .def("_revision", [](const Operator& self) { return self.overloads().front().revision; })
      .def("_choose_types", choose_types)
      .def("_solve_sizes", solve_sizes);
}

}  // namespace tilewright::python
