#include "runtime/python/native/call.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

#include "runtime/dispatch/dlpack.h"
#include "runtime/error.h"
#include "runtime/plan/validate.h"
#include "runtime/python/native/views.h"

namespace tilewright::python {
namespace {

using plan::Role;
using runtime::fail;
using runtime::Status;

void warn(const std::string& message) {
  const nb::object category = nb::module_::import_("tilewright.errors").attr("SlowPathWarning");
  if (PyErr_WarnEx(category.ptr(), message.c_str(), 1) != 0) throw nb::python_error();
}

void warn_once_of_fallbacks(Operator& op, const std::string& name) {
  const runtime::Fallbacks fallbacks = op.fallbacks();
  if (fallbacks.any_layout_calls > 0 && !std::exchange(op.has_warned_of_layout, true)) {
    warn(runtime::concat(name, " ran its slow kernel for any layout, since the tuned one needs that ", fallbacks.unmet,
                         "; pass contiguous copies, or tune these very sizes"));
  }
  if (fallbacks.untuned_size_calls > 0 && !std::exchange(op.has_warned_of_sizes, true)) {
    warn(name + " ran its general kernel, since it is not tuned for these sizes; tune it for them");
  }
}

// Binds the arguments, and allocates the outputs that the caller did not supply.
class BoundCall {
 public:
  BoundCall(Operator& op, nb::handle positional, nb::handle keywords)
      : op_(op),
        signature_(op.overloads().front().signature),
        parameters_(signature_.parameters),
        input_count_(std::ranges::find(parameters_, Role::Output, &plan::Parameter::role) - parameters_.begin()),
        values_(parameters_.size(), &scratch_),
        sizes_(&scratch_) {
    const size_t given = PyTuple_Size(positional.ptr());
    if (given > input_count_) {
      fail(Status::InvalidArgument, signature_.name, " takes ", input_count_, " inputs, not ", given,
           "; outputs go in out=");
    }
    for (size_t i = 0; i < given; ++i) values_[i] = nb::borrow(PyTuple_GetItem(positional.ptr(), i));
    if (keywords) {
      for (const auto [name, value] : nb::borrow<nb::dict>(keywords))
        take_keyword(nb::cast<std::string_view>(name), value);
    }

    const size_t first = find_first_tensor();
    views_.emplace(parameters_.size(), values_[first], parameters_[first].name, scratch_);
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (is_given(i)) views_->set(i, values_[i], parameters_[i]);
    }
    request_.arguments = views_->arguments();
    request_.sizes = sizes_;
    request_.stream = views_->stream();
    allocate_outputs();
  }

  runtime::Choice select() { return op_.select(request_); }

  nb::object launch() {
    const int ordinal = runtime::ordinal_of(views_->device(), "a tensor");
    if (ordinal != runtime::kHost && views_->framework().has_streams()) {
      launch_in_stream();
    } else {
      const nb::gil_scoped_release released;
      op_.launch(request_);
      if (ordinal != runtime::kHost) op_.wait(views_->device(), request_.stream);
    }
    warn_once_of_fallbacks(op_, signature_.name);
    const size_t output_count = parameters_.size() - input_count_;
    if (output_count <= 1) return output_count == 1 ? values_.back() : nb::none();
    nb::object outputs = nb::steal(PyTuple_New(output_count));
    if (!outputs) throw nb::python_error();
    for (size_t i = 0; i < output_count; ++i)
      PyTuple_SetItem(outputs.ptr(), i, values_[input_count_ + i].release().ptr());
    return outputs;
  }

 private:
  bool is_given(size_t index) const { return values_[index] && !values_[index].is_none(); }

  void take_keyword(std::string_view name, nb::handle value) {
    const size_t index = std::ranges::find(parameters_, name, &plan::Parameter::name) - parameters_.begin();
    const auto size = std::ranges::find(signature_.sizes, name);
    // A tensor and a size may share a name.
    const bool is_tensor = index < parameters_.size() && Framework::of(value);
    if (size != signature_.sizes.end() && !is_tensor) return take_size(*size, value);
    if (name == "out" && index >= input_count_) return take_outputs(value);
    if (index < parameters_.size()) return take(index, value);
    if (name == "overlap") {
      request_.overlap = static_cast<bool>(nb::bool_(value));
    } else if (name == "prefetch_const") {
      request_.prefetch_const = static_cast<bool>(nb::bool_(value));
    } else {
      std::string names;
      for (const plan::Parameter& parameter : parameters_) runtime::add_to_list(names, parameter.name);
      for (const std::string& known : signature_.sizes) runtime::add_to_list(names, known);
      fail(Status::InvalidArgument, signature_.name, " has no parameter or size '", name, "'; it has ", names);
    }
  }

  void take(size_t index, nb::handle value) {
    if (values_[index])
      fail(Status::InvalidArgument, signature_.name, ": ", parameters_[index].name, " is given twice");
    values_[index] = nb::borrow(value);
  }

  void take_size(const std::string& name, nb::handle value) {
    if (value.is_none()) return;
    const int64_t number = PyLong_AsLongLong(value.ptr());
    if (PyErr_Occurred()) {
      PyErr_Clear();
      fail(Status::InvalidArgument, signature_.name, ": the size ", name, " must be an integer from 0 to ",
           plan::kMaxExtent);
    }
    sizes_.push_back({name.c_str(), number});
  }

  void take_outputs(nb::handle given) {
    if (given.is_none()) return;
    const bool is_sequence = nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given);
    const nb::tuple outputs = is_sequence ? nb::tuple(given) : nb::make_tuple(given);
    if (outputs.size() != parameters_.size() - input_count_) {
      fail(Status::InvalidArgument, signature_.name, " has ", parameters_.size() - input_count_,
           " output(s), but out= holds ", outputs.size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) take(input_count_ + i, outputs[i]);
  }

  size_t find_first_tensor() const {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].role == Role::Scalar || !is_given(i)) continue;
      if (Framework::of(values_[i])) return i;
      fail(Status::InvalidArgument, parameters_[i].name, " must be a DLPack tensor, not ",
           nb::inst_name(values_[i]).c_str());
    }
    fail(Status::InvalidArgument, signature_.name, " was given no tensor to tell its device; pass its inputs, or out=");
  }

  void allocate_outputs() {
    size_t index = input_count_;
    while (index < parameters_.size() && is_given(index)) ++index;
    if (index == parameters_.size()) return;

    const auto layouts = op_.layouts.find(op_, request_, views_->framework().dtypes(), scratch_);
    for (; index < parameters_.size(); ++index) {
      if (is_given(index)) continue;
      values_[index] = views_->allocate(layouts->outputs[index - input_count_]);
      views_->set(index, values_[index], parameters_[index], /*is_fresh=*/true);
    }
  }

  void launch_in_stream() {
    int64_t bytes = 0;
    {
      const nb::gil_scoped_release released;
      bytes = op_.launch_unless_workspace_is_needed(request_);
    }
    if (bytes == 0) return;
    // The framework's own allocator knows about its streams and graphs.
    constexpr int64_t kAlignment = runtime::kWorkspaceAlignment;
    const nb::object memory =
        views_->allocate({std::array{bytes + kAlignment}, ElementType::U8, views_->framework().dtypes()});
    const DLTensor view = views_->view(memory, "the workspace", /*is_written=*/true, /*is_fresh=*/true);
    const uintptr_t address = reinterpret_cast<uintptr_t>(view.data) + view.byte_offset;
    request_.workspace = reinterpret_cast<void*>((address + kAlignment - 1) / kAlignment * kAlignment);
    request_.workspace_bytes = bytes;
    const nb::gil_scoped_release released;
    op_.launch(request_);
  }

  std::array<std::byte, 2048> stack_;  // Enough that most calls never touch the heap.
  std::pmr::monotonic_buffer_resource scratch_{stack_.data(), stack_.size()};
  Operator& op_;
  const plan::Signature& signature_;
  const std::vector<plan::Parameter>& parameters_;
  size_t input_count_;
  std::pmr::vector<nb::object> values_;  // One for each parameter.
  std::pmr::vector<tw_size> sizes_;
  std::optional<Views> views_;
  runtime::Request request_;
};

}  // namespace

nb::object call(Operator& op, nb::handle positional, nb::handle keywords) {
  return BoundCall(op, positional, keywords).launch();
}

nb::tuple select(Operator& op, const nb::args& positional, const nb::kwargs& keywords) {
  const runtime::Choice choice = BoundCall(op, positional, keywords).select();
  return nb::make_tuple(choice.config, choice.interval, choice.launches, choice.workspace_bytes);
}

}  // namespace tilewright::python
