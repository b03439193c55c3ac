#include "runtime/plan/validate.h"

#include <bit>

#include "runtime/error.h"
#include "runtime/plan/model.h"
#include "runtime/plan/pixel_maps.h"

namespace tilewright::plan {
namespace {

class Validator {
 public:
  explicit Validator(const Signature& signature) : signature_(signature) {}

  void check_signature() {
    expect(signature_.parameters.size() <= kMaxModelItems, "it has more than 65536 parameters");
    expect(signature_.sizes.size() <= kMaxSizes, "it has more than 128 sizes");
    for (const Parameter& parameter : signature_.parameters) {
      expect(parameter.shape.size() <= (parameter.role == Role::Scalar ? 0 : kMaxRank), "a rank is too high");
      check_extents(parameter.shape);
    }
    sizes_only_ = true;
    for (const Condition& condition : signature_.requirements) check(condition.formula);
  }

  void check_extents(const std::vector<Formula>& extents) {
    sizes_only_ = true;
    for (const Formula& extent : extents) check(extent);
  }

  void check(const Plan& plan) const {
    expect(signature_.parameters.size() <= kMaxParameters, "it has more than 128 parameters");
    for (const Condition& condition : plan.preconditions) check(condition.formula);
    check(plan.workspace_bytes);
    for (const Launch& launch : plan.launches) check(launch);
  }

 private:
  void expect(bool holds, std::string_view otherwise) const {
    if (!holds) runtime::fail(runtime::Status::Damaged, "the plan of ", signature_.name, " is invalid: ", otherwise);
  }

  const Parameter& parameter(int64_t index, bool is_scalar) const {
    expect(index >= 0 && index < std::ssize(signature_.parameters), "it names a parameter that does not exist");
    const Parameter& found = signature_.parameters[index];
    expect((found.role == Role::Scalar) == is_scalar, "it mistakes a scalar for a tensor, or the reverse");
    return found;
  }

  void check(const Formula& formula) const {
    using Kind = Formula::Kind;
    expect(formula.operands.size() == (formula.kind >= Kind::Add ? 2 : 0), "a formula has the wrong operands");
    expect(!sizes_only_ || formula.kind <= Kind::Size || formula.kind >= Kind::Add, "a shape reads more than sizes");
    if (formula.kind == Kind::Size) {
      expect(formula.value >= 0 && formula.value < std::ssize(signature_.sizes), "it names a size that does not exist");
    } else if (formula.kind == Kind::Stride) {
      expect(formula.axis >= 0 && formula.axis < std::ssize(parameter(formula.value, false).shape),
             "it names an axis that does not exist");
    } else if (formula.kind == Kind::Address) {
      parameter(formula.value, false);
    }
    for (const Formula& operand : formula.operands) check(operand);
  }

  void check(const Pointer& pointer) const {
    if (pointer.parameter != Pointer::kWorkspace) parameter(pointer.parameter, false);
    check(pointer.byte_offset);
  }

  void check(const TensorMap& map) const {
    const size_t rank = map.extents.size();
    const bool has_box =
        map.pixels.empty() ? map.box.size() == rank : map.box.size() == 2 && map.pixels.size() + 2 == rank;
    expect(rank <= kMaxTensorMapRank && has_box && map.byte_strides.size() + 1 == rank,
           "a tensor map has the wrong rank");
    const int bytes = map.element_bytes;
    expect(!map.rounds_to_tf32 || bytes == sizeof(float), "a tensor map rounds what is no f32");
    expect(bytes <= 8 && bytes > 0 && std::has_single_bit<unsigned>(bytes), "a tensor map has an unknown element size");
    expect(map.swizzle_bytes == 0 || map.swizzle_bytes == 32 || map.swizzle_bytes == 64 || map.swizzle_bytes == 128,
           "a tensor map has an unknown swizzle");
    for (const PixelAxis& axis : map.pixels)
      expect(is_encodable(axis, map.pixels.size()), "a tensor map has an impossible window");
    for (const Formula& extent : map.extents) check(extent);
    for (const Formula& stride : map.byte_strides) check(stride);
  }

  void check(const Launch& launch) const {
    expect(launch.threads >= 1 && launch.cluster >= 1 && launch.shared_bytes >= 0, "a launch has an impossible size");
    expect(launch.arguments.size() <= kMaxArguments, "a launch has more than 512 arguments");
    check(launch.blocks);
    int maps = 0;
    for (const Argument& argument : launch.arguments) {
      check(argument.pointer);
      check(argument.value);
      if (argument.kind == Argument::Kind::Scalar) parameter(argument.scalar, true);
      if (argument.kind == Argument::Kind::TensorMap) {
        check(argument.map);
        expect(++maps <= kMaxTensorMaps, "a launch has more than 16 tensor maps");
      }
    }
  }

  const Signature& signature_;
  bool sizes_only_ = false;
};

}  // namespace

void validate(const Signature& signature) { Validator(signature).check_signature(); }

void validate_extents(const std::vector<Formula>& extents, const Signature& signature) {
  Validator(signature).check_extents(extents);
}

void validate(const Plan& plan, const Signature& signature) { Validator(signature).check(plan); }

}  // namespace tilewright::plan
