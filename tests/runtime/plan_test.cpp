#include <limits>
#include <random>

#include "runtime/plan/checksum.h"
#include "runtime/plan/describe.h"
#include "runtime/plan/evaluate.h"
#include "runtime/plan/text.h"
#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/formulas.h"
#include "tests/runtime/support/stored_examples.h"

namespace tilewright::plan {
namespace {

using testing::ElementsAre;

Plan plan_with_every_field() {
  Plan plan = test::twice_scaled().plan;
  plan.preconditions = {{less(Formula::leaf(Formula::Kind::PrefetchConst), number(-3)), "spaces, a : and\na newline "}};
  plan.size_multiples = {8};
  Launch& launch = plan.launches[0];
  launch.blocks = Formula::binary(Formula::Kind::Min, Formula::leaf(Formula::Kind::ResidentClusters), size(0));
  launch.cluster = 2;
  launch.overlap = true;
  launch.arguments.push_back({.kind = Argument::Kind::TensorMap,
                              .pointer = {0, number(16)},
                              .map = {2, {size(0), number(1)}, {address(0) % number(7)}, {64, 1}, 128}});
  return plan;
}

TEST(Formula, DivisionRoundsDownAndNeverTraps) {
  const auto divide = [](int64_t a, int64_t b) {
    return std::pair(evaluate(number(a) / number(b), {}), evaluate(number(a) % number(b), {}));
  };
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  EXPECT_EQ(divide(-7, 2), std::pair(-4L, 1L));
  EXPECT_EQ(divide(-7, 3), std::pair(-3L, 2L));
  EXPECT_EQ(divide(7, -3), std::pair(-3L, -2L));
  EXPECT_EQ(divide(7, 0), std::pair(0L, 0L));
  EXPECT_EQ(divide(kLowest, -1), std::pair(kLowest, 0L));
}

TEST(Operand, StridesThatAddressNothingBecomeDense) {
  float data = 0;
  const int64_t strides[] = {-99, 0, 77};
  const Operand thin = Operand::tensor(&data, std::array<int64_t, 3>{1, 5, 1}, strides);
  EXPECT_THAT(std::span(thin.strides).first(3), ElementsAre(5, 0, 1));

  const Operand empty = Operand::tensor(&data, std::array<int64_t, 3>{4, 0, 3}, strides);
  EXPECT_THAT(std::span(empty.strides).first(3), ElementsAre(0, 3, 1));
  EXPECT_EQ(empty.data, nullptr);
}

TEST(PlanText, RoundTrips) {
  const Signature signature = parse_signature(to_text(test::scale_signature()));
  const std::string text = to_text(plan_with_every_field());
  const Plan plan = parse_plan(text, signature);
  EXPECT_EQ(to_text(plan), text);
  EXPECT_EQ(plan.preconditions[0].message, "spaces, a : and\na newline ");
  EXPECT_THAT(plan.launches[0].arguments.back().map.box, ElementsAre(64, 1));
}

// Stored databases depend on these two for ever.
TEST(PlanText, Format1StaysAsItIs) {
  EXPECT_EQ(to_text(test::scale_signature()),
            "signature 1 5:scale 1 1:n 3 1:x in f32 1 size 0 0 6:factor scalar f32 0 0 1:y out f32 1 size 0 0 0");
  EXPECT_EQ(
      to_text(test::strided_scale().plan),
      "plan 1 0 0 0 1 5:scale size 0 1 1 0 0 5 pointer 0 0 i64 stride 0 0 scalar 1 pointer 2 0 i64 stride 2 0 0 0");
}

TEST(Checksum, StaysAsItIsAndSeparatesParts) {
  EXPECT_EQ(checksum({"tile", "wright"}), -7836622114038854514);
  EXPECT_NE(checksum({"tile", "wright"}), checksum({"til", "ewright"}));
}

TEST(PlanText, RefusesEveryTruncation) {
  const std::string text = to_text(plan_with_every_field());
  for (size_t length = 0; length < text.size(); ++length) {
    EXPECT_FAILURE(parse_plan(text.substr(0, length), test::scale_signature()), TW_DAMAGED, "damaged");
  }
}

TEST(PlanText, RefusesANewerFormatDeepNestingAndHugeLengths) {
  EXPECT_FAILURE(parse_signature("signature 2 whatever"), TW_NEWER_FORMAT, "upgrade");
  EXPECT_FAILURE(parse_signature("signature 1 1:a 9999999999999 "), TW_DAMAGED, "length");
  std::string deep = "plan 1 0 0 ";
  for (int i = 0; i < 100'000; ++i) deep += "+ ";
  EXPECT_FAILURE(parse_plan(deep, {}), TW_DAMAGED, "deep");
}

TEST(PlanText, RefusesIndicesOutOfRange) {
  for (const Formula& stray : {size(1), size(-1), stride(0, 1), stride(3, 0), address(1)}) {
    EXPECT_FAILURE(parse_plan(to_text(Plan{.workspace_bytes = stray}), test::scale_signature()), TW_DAMAGED, "invalid");
  }
}

TEST(PlanText, MutatedTextIsRefusedOrSafeToEvaluate) {
  const std::string original = to_text(plan_with_every_field());
  const std::vector<int64_t> sizes = {5};
  const std::vector<Operand> operands(3, Operand::tensor(nullptr, sizes));
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = original;
    text[random() % text.size()] = "0123456789-+ :"[random() % 14];
    try {
      for (const Launch& launch : parse_plan(text, test::scale_signature()).launches) {
        for (const Argument& argument : launch.arguments) evaluate(argument.value, {sizes, operands});
      }
      ++accepted;
    } catch (const runtime::Error& error) {
      EXPECT_THAT(error.status(), testing::AnyOf(runtime::Status::Damaged, runtime::Status::NewerFormat));
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST(Describe, WritesShapesAsTheLanguageDoes) {
  const Signature signature = {"f", {"n", "w"}};
  const Parameter parameter = {
      "y", Role::Output, ElementType::BF16, {size(0) - size(1) + number(1), size(0) / number(8)}};
  EXPECT_EQ(describe(parameter, signature), "y: bf16[(n - w) + 1, n / 8]");
}

}  // namespace
}  // namespace tilewright::plan
