// The reference's narrow floats, bit operations and random numbers, against values from elsewhere.
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "compiler/gradient/gradient.h"
#include "compiler/ir/narrow_floats.h"
#include "compiler/ir/philox.h"
#include "compiler/reference/rounding.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using namespace reference;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;
using enum ElementType;

TEST(NarrowFloats, HaveTheValuesOfTheStandard) {
  const auto values = [](ElementType type, const std::vector<uint8_t>& codes) {
    Values all;
    for (uint8_t code : codes) all.push_back(from_narrow(type, code));
    return all;
  };
  EXPECT_THAT(values(F8E4M3, {1, 7, 8, 0x38, 0x78, 0x7E, 0x7F, 0xFE}),
              ElementsAre(0x1p-9, 0.875 * 0x1p-6, 0x1p-6, 1, 256, 448, IsNan(), -448));
  EXPECT_THAT(values(F8E5M2, {1, 4, 0x3C, 0x7B, 0x7C, 0x7D, 0xFC}),
              ElementsAre(0x1p-16, 0x1p-14, 1, 57344, INFINITY, IsNan(), -INFINITY));
  EXPECT_THAT(values(F4E2M1, {0, 1, 2, 3, 4, 5, 6, 7, 9, 15}), ElementsAre(0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.5, -6));
}

TEST(NarrowFloats, RoundToTheNearestEvenAtEveryValueAndSaturate) {
  for (ElementType type : {F8E4M3, F8E5M2, F4E2M1}) {
    const ir::NarrowFormat format = ir::format_of(type);
    for (int code = 0; code < format.largest_code; ++code) {
      const double middle = (from_narrow(type, code) + from_narrow(type, code + 1)) / 2;
      ASSERT_EQ(to_narrow(type, -from_narrow(type, code)), code | format.sign_bit());
      ASSERT_EQ(to_narrow(type, std::nextafter(middle, 0)), code);
      ASSERT_EQ(to_narrow(type, middle), code + code % 2);
      ASSERT_EQ(to_narrow(type, std::nextafter(middle, INFINITY)), code + 1);
    }
    EXPECT_EQ(round_to(type, 1.3 * format.largest), format.largest);
    EXPECT_EQ(round_to(type, -INFINITY), -format.largest);
    EXPECT_EQ(std::isnan(round_to(type, NAN)), type != F4E2M1);
  }
}

TEST(Fp8Products, MayBeSummedShortButMayNotLoseAnInstruction) {
  const auto bound = [](ElementType type) {
    const ir::Operator op =
        checked("op f<W = f16>(x: f8e4m3[k], w: W[k]) -> (y: f32[]) { y[] = sum[r < k](x[r] * w[r]) }", {{"W", type}});
    return expect(op, call_with(op, {1024}, {{"x", Values(1024, 1)}, {"w", Values(1024, 1)}}))[0].elements[0].bound;
  };
  EXPECT_NEAR(bound(F8E5M2) - bound(F16), 0x1p-7 * (32 + 1024), 1e-9);
  EXPECT_LT(bound(F8E5M2), 32);
}

TEST(Tf32, KeepsTenBitsAndRoundsTiesToEven) {
  EXPECT_THAT(result_of(vector_operator("f32[n]", "y[i] = tf32(x[i])"), "y", {4},
                        {{"x", {1 + 0x1p-11, 1 + 0x3p-11, -1 - 0x1p-11 - 0x1p-23, 0x3p-137}}}),
              ElementsAre(1, 1 + 0x1p-9, -1 - 0x1p-10, 0x1p-135));
}

// From Random123's kat_vectors.
TEST(Philox, GivesThePublishedWords) {
  EXPECT_THAT(ir::philox({0, 0, 0, 0}, {0, 0}), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(ir::philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(ir::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
  EXPECT_THAT(result_of(vector_operator("f32[n]", "y[i] = random(0, i)"), "y", {1}), ElementsAre(0x6627e8 * 0x1p-24));
}

TEST(Shifts, OutsideTheWordLeaveOnlyTheSign) {
  const Values counts = {-1, 0, 2, 63, 64};
  EXPECT_THAT(result_of(vector_operator("i64[n]", "y[i] = -13 >> i64(x[i])"), "y", {5}, {{"x", counts}}),
              ElementsAre(-1, -13, -4, -1, -1));
  EXPECT_THAT(result_of(vector_operator("i64[n]", "y[i] = 3 << i64(x[i])"), "y", {5}, {{"x", counts}}),
              ElementsAre(0, 3, 12, -0x1p63, 0));
}

TEST(MoreFunctions, HaveTheirDerivatives) {
  const auto slope = [](const std::string& function) {
    const ir::Operator op = gradient::differentiate(vector_operator("f32[n]", "y[i] = " + function + "(x[i])"));
    return result_of(op, "d_x", {1}, {{"x", {3}}, {"d_y", {1}}})[0];
  };
  EXPECT_THAT(slope("exp2"), DoubleNear(8 * std::numbers::ln2, 1e-6));
  EXPECT_THAT(slope("log2"), DoubleNear(std::numbers::log2e / 3, 1e-6));
  EXPECT_THAT(slope("log1p"), 0.25);
  EXPECT_THAT(slope("expm1"), DoubleNear(std::exp(3), 1e-5));
  EXPECT_THAT((Values{slope("round"), slope("tf32"), slope("f8e4m3")}), ElementsAre(0, 1, 1));
}

TEST(RandomInputs, FillWordsThatAreTakenApartAndKeepExponentsNearTheirBias) {
  const ir::Operator op = checked(
      "op f(q: i32[n], e: u8[n], table: f32[16]) -> (y: f32[n]) { y[i] = table[q[i] >> 28 & 15] * exp2(e[i] - 127) }");
  const Arguments arguments = call_with(op, {500});
  EXPECT_THAT(values_of(arguments.tensors[0]),
              testing::AllOf(testing::Contains(testing::Lt(-0x1p30)), testing::Contains(testing::Gt(0x1p30))));
  EXPECT_THAT(values_of(arguments.tensors[1]), testing::Each(testing::AllOf(testing::Gt(119), testing::Le(127))));
}

}  // namespace
}  // namespace tilewright
