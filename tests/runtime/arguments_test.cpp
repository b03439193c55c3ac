#include "runtime/dispatch/arguments.h"

#include <list>

#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/sizes.h"
#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/formulas.h"

namespace tilewright::runtime {
namespace {

using namespace plan;
using testing::ElementsAre;
using Extents = std::vector<int64_t>;

struct Axis {
  Formula declared;
  int64_t given;
  ElementType type = ElementType::F32;
};

// Binds `count` sizes, named a, b and so on, from one vector for each axis.
Extents solve(size_t count, const std::vector<Axis>& axes, const std::vector<tw_size>& stated = {}) {
  Signature signature = {"f"};
  for (size_t i = 0; i < count; ++i) signature.sizes.emplace_back(1, 'a' + i);
  std::vector<DLTensor> arguments;
  for (const Axis& axis : axes) {
    signature.parameters.push_back({concat("t", arguments.size()), Role::Input, axis.type, {axis.declared}});
    arguments.push_back({.ndim = 1, .dtype = dl_type_of(axis.type), .shape = const_cast<int64_t*>(&axis.given)});
  }
  Extents sizes(count);
  bind_sizes(signature, arguments, stated, sizes);
  return sizes;
}

TEST(Sizes, AreSolvedFromArithmetic) {
  EXPECT_THAT(solve(1, {{number(2) * size(0), 14}}), ElementsAre(7));
  EXPECT_THAT(solve(1, {{size(0) * size(0) * size(0), 27'000}}), ElementsAre(30));
  EXPECT_THAT(solve(1, {{size(0) + number(1), kMaxExtent}}), ElementsAre(kMaxExtent - 1));
  EXPECT_THAT(solve(2, {{size(0) - size(1) + number(1), 8}, {size(0), 10}}), ElementsAre(10, 3));
  EXPECT_THAT(solve(2, {{size(0) * size(1), 12}, {number(3) * size(1), 12}}), ElementsAre(3, 4));
  EXPECT_THAT(solve(1, {{number(2) * size(0), 0}}), ElementsAre(0));
}

TEST(Sizes, DivideEvenlyWhereRoundingLeavesAChoice) {
  EXPECT_THAT(solve(1, {{size(0) / number(128), 3}}), ElementsAre(384));
  EXPECT_THAT(solve(1, {{(size(0) + number(127)) / number(128), 3}}), ElementsAre(384));
  EXPECT_THAT(solve(1, {{size(0), 5, ElementType::I4}}), ElementsAre(10));
  EXPECT_THAT(solve(1, {{size(0), 128, ElementType::U4}, {size(0) / number(128), 2}}), ElementsAre(256));
}

TEST(Sizes, TakeAnExactAxisOrAStatedValueOverAChoice) {
  EXPECT_THAT(solve(1, {{size(0) / number(128), 3}, {size(0), 400}}), ElementsAre(400));
  EXPECT_THAT(solve(1, {{size(0), 5, ElementType::I4}, {size(0) + number(1), 10}}), ElementsAre(9));
  EXPECT_THAT(solve(1, {{size(0), 5, ElementType::I4}}, {{"a", 9}}), ElementsAre(9));
}

TEST(Sizes, MistakesAreExplained) {
  EXPECT_FAILURE(solve(1, {{number(2) * size(0), 15}}), TW_INVALID_ARGUMENT,
                 "no value of a gives t0: f32[2 * a] = [15]");
  EXPECT_FAILURE(solve(1, {{size(0), 4}, {size(0), 5}}), TW_INVALID_ARGUMENT,
                 "t1 has the shape [5], but t1: f32[a] is [4]");
  EXPECT_FAILURE(solve(2, {{size(0), 4}}), TW_INVALID_ARGUMENT, "do not determine the size b");
  EXPECT_FAILURE(solve(1, {{size(0), 4}}, {{"g", 1}}), TW_INVALID_ARGUMENT, "no size 'g'; the sizes are a");
  EXPECT_FAILURE(solve(1, {{size(0), 4}}, {{"a", -1}}), TW_INVALID_ARGUMENT, "must be from 0");
  EXPECT_FAILURE(solve(1, {{size(0), int64_t{1} << 31}}), TW_INVALID_ARGUMENT, "must be from 0 to 2130706432");
}

class Arguments : public testing::Test {
 protected:
  DLTensor view(int offset, Extents shape, Extents strides) {
    return {memory_ + offset,
            tw::kCpu,
            2,
            tw::dtype_of<float>(),
            kept_.emplace_back(std::move(shape)).data(),
            kept_.emplace_back(std::move(strides)).data()};
  }

  void bind(const DLTensor& x, const DLTensor& y, const DLTensor& count = tw::scalar(1)) {
    const BoundArguments bound(signature_, std::array{x, count, y}, {});
  }

  Signature signature_ = {"f",
                          {"m", "n"},
                          {{"x", Role::Input, ElementType::F32, {size(0), size(1)}},
                           {"count", Role::Scalar, ElementType::I8},
                           {"y", Role::Output, ElementType::F32, {size(0), size(1)}}}};
  float memory_[64] = {};
  std::list<Extents> kept_;
  DLTensor x_ = view(0, {2, 4}, {4, 1});
  DLTensor y_ = view(32, {2, 4}, {4, 1});
};

TEST_F(Arguments, OverlapIsRefusedByName) {
  EXPECT_FAILURE(bind(x_, x_), TW_INVALID_ARGUMENT, "y is written, and overlaps x");
  EXPECT_FAILURE(bind(x_, view(7, {2, 4}, {4, 1})), TW_INVALID_ARGUMENT, "overlaps x");
  EXPECT_FAILURE(bind(view(40, {2, 4}, {-4, -1}), y_), TW_INVALID_ARGUMENT, "overlaps x");
  EXPECT_FAILURE(bind(x_, view(32, {2, 4}, {0, 1})), TW_INVALID_ARGUMENT, "y is written, but its strides");
  EXPECT_FAILURE(bind(x_, view(32, {2, 4}, {3, 1})), TW_INVALID_ARGUMENT, "y is written, but its strides");
}

TEST_F(Arguments, NeighboursAndColumnSlicesDoNotOverlap) {
  EXPECT_NO_THROW(bind(x_, view(8, {2, 4}, {4, 1})));
  EXPECT_NO_THROW(bind(view(0, {2, 4}, {0, 0}), view(8, {2, 4}, {1, 2})));
  EXPECT_NO_THROW(bind(view(4, {2, 4}, {8, 1}), view(0, {2, 4}, {8, 1})));
  EXPECT_FAILURE(bind(view(5, {2, 4}, {8, 1}), view(0, {2, 4}, {8, 1})), TW_INVALID_ARGUMENT, "overlaps x");
}

TEST_F(Arguments, ImpossibleTensorsAreRefused) {
  const auto with = [this](const auto& change) {
    DLTensor changed = x_;
    change(changed);
    bind(changed, y_);
  };
  EXPECT_FAILURE(with([](DLTensor& x) { x.data = nullptr; }), TW_INVALID_ARGUMENT, "the data of x is NULL");
  EXPECT_FAILURE(with([](DLTensor& x) { x.shape = nullptr; }), TW_INVALID_ARGUMENT, "the shape of x is NULL");
  EXPECT_FAILURE(with([](DLTensor& x) { x.ndim = 1; }), TW_INVALID_ARGUMENT, "x has rank 1");
  EXPECT_FAILURE(with([](DLTensor& x) { x.byte_offset = 2; }), TW_INVALID_ARGUMENT, "4-byte elements");
  EXPECT_FAILURE(with([](DLTensor& x) { x.device = tw::gpu(); }), TW_INVALID_ARGUMENT,
                 "y is on the CPU, but x is on GPU 0");
  EXPECT_FAILURE(with([](DLTensor& x) { x.device = {kDLMetal, 0}; }), TW_INVALID_ARGUMENT, "DLPack device");
  EXPECT_FAILURE(with([](DLTensor& x) { x = {}; }), TW_INVALID_ARGUMENT, "x: f32[m, n] is missing");
  EXPECT_FAILURE(bind(view(0, {2, 4}, {1, INT64_MAX}), y_), TW_INVALID_ARGUMENT, "2^48");
  EXPECT_FAILURE(bind(view(0, {1 << 30, 1 << 30}, {0, 0}), view(0, {1 << 30, 1 << 30}, {0, 0})), TW_INVALID_ARGUMENT,
                 "2^48");
}

TEST_F(Arguments, AnUnreadInputMayBeLeftOut) {
  signature_.parameters[0].optional = true;
  const BoundArguments bound(signature_, std::array{DLTensor{}, tw::scalar(1), y_}, {});
  EXPECT_THAT(bound.sizes(), ElementsAre(2, 4));
  EXPECT_EQ(bound.operands()[0].data, nullptr);
  EXPECT_EQ(bound.operands()[0].strides[0], 4);
}

TEST_F(Arguments, ScalarsMustFitTheirType) {
  EXPECT_NO_THROW(bind(x_, y_, tw::scalar(int64_t{-128})));
  EXPECT_FAILURE(bind(x_, y_, tw::scalar(uint8_t{128})), TW_INVALID_ARGUMENT, "count is 128, which does not fit i8");
  EXPECT_FAILURE(bind(x_, y_, tw::scalar(1.5)), TW_INVALID_ARGUMENT, "pass an integer");
  EXPECT_FAILURE(bind(x_, y_, x_), TW_INVALID_ARGUMENT, "count is a scalar");
}

TEST_F(Arguments, ARequirementHoldsEvenWhereNothingIsWritten) {
  signature_.requirements = {{less(number(0), size(1)), "argmax needs n > 0"}};
  EXPECT_FAILURE(bind(view(0, {2, 0}, {0, 1}), view(0, {2, 0}, {0, 1})), TW_INVALID_ARGUMENT,
                 "argmax needs n > 0, but the sizes are m=2,n=0");
}

}  // namespace
}  // namespace tilewright::runtime
