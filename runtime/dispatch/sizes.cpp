#include "runtime/dispatch/sizes.h"

#include <algorithm>

#include "runtime/dispatch/dlpack.h"
#include "runtime/error.h"
#include "runtime/plan/describe.h"
#include "runtime/plan/evaluate.h"

namespace tilewright::runtime {
namespace {

using plan::Formula;
using plan::kMaxExtent;
using plan::Parameter;

constexpr int64_t kUnknown = -1;
constexpr size_t kFewArguments = 16;  // A message may list them all.

// The least value from 0 to kMaxExtent where `reached` turns true, or kMaxExtent + 1.
// It gallops up from 0, so that a formula such as `n * n * n` is not tried where it would overflow.
int64_t first_where(const auto& reached) {
  int64_t low = 0;
  int64_t high = 0;
  for (; high <= kMaxExtent && !reached(high); high = std::min(2 * high + 1, kMaxExtent + 1)) low = high + 1;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    reached(middle) ? high = middle : low = middle + 1;
  }
  return low;
}

class SizeBinder {
 public:
  SizeBinder(const plan::Signature& signature, std::span<const DLTensor> arguments, std::span<int64_t> sizes)
      : signature_(signature), arguments_(arguments), sizes_(sizes) {}

  void bind(std::span<const tw_size> stated) {
    std::ranges::fill(sizes_, kUnknown);
    for (const tw_size& size : stated) take_stated(size);
    for_each_tensor([this](const Parameter& parameter, const DLTensor& tensor) { read_plain_axes(parameter, tensor); });
    while (std::ranges::find(sizes_, kUnknown) != sizes_.end()) {
      if (!solve_one(/*may_choose=*/false) && !solve_one(/*may_choose=*/true)) fail_as_unknown();
    }
    for_each_tensor([this](const Parameter& parameter, const DLTensor& tensor) { check_shape(parameter, tensor); });
    if (const plan::Condition* broken = first_broken(signature_.requirements, {sizes_})) {
      refuse(concat(broken->message, ", but the sizes are ", describe_sizes(sizes_, signature_)));
    }
  }

  void bind_shown() {
    for_each_tensor([this](const Parameter& parameter, const DLTensor& tensor) { read_plain_axes(parameter, tensor); });
    while (solve_one(/*may_choose=*/false)) {
    }
    for_each_tensor([this](const Parameter& parameter, const DLTensor& tensor) {
      bool is_open = false;
      for (const Formula& extent : parameter.shape) find_unknowns(extent, 0, is_open, is_open);
      if (!is_open) check_shape(parameter, tensor);
    });
  }

 private:
  // The values of one size that its axes allow.
  struct Solutions {
    int64_t low = 0;
    int64_t high = kMaxExtent;
    bool is_constrained = false;
    bool rounds_up = false;
  };

  [[noreturn]] void refuse(const std::string& cause) const {
    fail(Status::InvalidArgument, signature_.name, ": ", cause);
  }

  void for_each_tensor(const auto& visit) const {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Parameter& parameter = signature_.parameters[i];
      if (parameter.role != plan::Role::Scalar && !is_left_out(arguments_[i])) visit(parameter, arguments_[i]);
    }
  }

  void take_stated(const tw_size& size) {
    const std::string_view name = size.name ? size.name : "";
    const auto found = std::ranges::find(signature_.sizes, name);
    if (found == signature_.sizes.end()) {
      std::string names;
      for (const std::string& known : signature_.sizes) add_to_list(names, known);
      refuse(concat("there is no size '", name, "'; the sizes are ", names.empty() ? "none" : names));
    }
    if (size.value < 0 || size.value > kMaxExtent) {
      refuse(concat("the size ", name, " is ", size.value, ", and must be from 0 to ", kMaxExtent));
    }
    sizes_[found - signature_.sizes.begin()] = size.value;
  }

  void read_plain_axes(const Parameter& parameter, const DLTensor& tensor) {
    if (tensor.ndim != std::ssize(parameter.shape)) {
      refuse(concat(parameter.name, " has rank ", tensor.ndim, ", but is declared ", describe(parameter, signature_)));
    }
    if (tensor.ndim > 0 && !tensor.shape) refuse(concat("the shape of ", parameter.name, " is NULL"));
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      const int64_t extent = tensor.shape[axis];
      if (extent < 0 || extent > kMaxExtent) {
        refuse(concat(parameter.name, " has an extent of ", extent, "; each must be from 0 to ", kMaxExtent));
      }
      const Formula& formula = parameter.shape[axis];
      const bool in_pairs = is_packed(parameter.type) && axis + 1 == tensor.ndim;
      if (formula.kind == Formula::Kind::Size && !in_pairs && sizes_[formula.value] == kUnknown) {
        sizes_[formula.value] = extent;
      }
    }
  }

  // Whether the formula reads `size`, and whether it reads any other unknown size.
  void find_unknowns(const Formula& formula, size_t size, bool& reads_it, bool& reads_others) const {
    if (formula.kind == Formula::Kind::Size && sizes_[formula.value] == kUnknown) {
      (formula.value == size ? reads_it : reads_others) = true;
    }
    for (const Formula& operand : formula.operands) find_unknowns(operand, size, reads_it, reads_others);
  }

  // Takes an extent to be monotonic in each size. Where it is not, `check_shape` catches a wrong answer.
  void narrow(Solutions& solutions, size_t size, const Parameter& parameter, int axis, int64_t given) {
    bool reads_it = false;
    bool reads_others = false;
    find_unknowns(parameter.shape[axis], size, reads_it, reads_others);
    if (!reads_it || reads_others) return;

    const auto extent_at = [&](int64_t value) {
      sizes_[size] = value;
      return stored_extent(parameter, axis, sizes_);
    };
    const int64_t at_zero = extent_at(0);
    const int64_t low =
        first_where([&](int64_t v) { return at_zero < given ? extent_at(v) >= given : extent_at(v) <= given; });
    const int64_t count = first_where([&](int64_t steps) { return extent_at(low + steps) != given; });
    solutions.low = std::max(solutions.low, low);
    solutions.high = std::min(solutions.high, low + count - 1);
    solutions.rounds_up |= count > 1 && extent_at(1) != at_zero;
    solutions.is_constrained = true;
    sizes_[size] = kUnknown;
  }

  bool solve_one(bool may_choose) {
    for (size_t size = 0; size < sizes_.size(); ++size) {
      if (sizes_[size] != kUnknown) continue;
      Solutions solutions;
      for_each_tensor([&](const Parameter& parameter, const DLTensor& tensor) {
        for (int axis = 0; axis < tensor.ndim; ++axis) narrow(solutions, size, parameter, axis, tensor.shape[axis]);
      });
      if (!solutions.is_constrained || (solutions.low < solutions.high && !may_choose)) continue;
      if (solutions.low > solutions.high) fail_as_unsolvable(size);
      sizes_[size] = solutions.rounds_up ? solutions.high : solutions.low;
      return true;
    }
    return false;
  }

  [[noreturn]] void fail_as_unknown() const {
    const std::string& name = signature_.sizes[std::ranges::find(sizes_, kUnknown) - sizes_.begin()];
    refuse(concat("the given tensors do not determine the size ", name, "; state it, as in ", name, "=4"));
  }

  [[noreturn]] void fail_as_unsolvable(size_t size) const {
    std::string shapes;
    for_each_tensor([&](const Parameter& parameter, const DLTensor& tensor) {
      bool reads_it = false;
      bool reads_others = false;
      for (const Formula& extent : parameter.shape) find_unknowns(extent, size, reads_it, reads_others);
      if (reads_it || arguments_.size() <= kFewArguments)
        add_to_list(shapes, concat(describe(parameter, signature_), " = ", describe_shape(tensor)));
    });
    refuse(concat("no value of ", signature_.sizes[size], " gives ", shapes));
  }

  void check_shape(const Parameter& parameter, const DLTensor& tensor) const {
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      if (tensor.shape[axis] == stored_extent(parameter, axis, sizes_)) continue;
      refuse(concat(parameter.name, " has the shape ", describe_shape(tensor), ", but ",
                    describe(parameter, signature_), " is ", plan::describe_extents(stored_shape(parameter, sizes_)),
                    is_packed(parameter.type) ? " bytes" : "", sizes_.empty() ? "" : " for ",
                    describe_sizes(sizes_, signature_)));
    }
  }

  static std::string describe_shape(const DLTensor& tensor) {
    return plan::describe_extents({tensor.shape, static_cast<size_t>(tensor.ndim)});
  }

  const plan::Signature& signature_;
  std::span<const DLTensor> arguments_;
  std::span<int64_t> sizes_;
};

}  // namespace

void bind_sizes(const plan::Signature& signature, std::span<const DLTensor> arguments, std::span<const tw_size> stated,
                std::span<int64_t> sizes) {
  SizeBinder(signature, arguments, sizes).bind(stated);
}

void bind_shown_sizes(const plan::Signature& signature, std::span<const DLTensor> arguments, std::span<int64_t> sizes) {
  SizeBinder(signature, arguments, sizes).bind_shown();
}

}  // namespace tilewright::runtime
