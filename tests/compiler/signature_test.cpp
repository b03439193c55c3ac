// What an operator demands of its sizes.
#include "compiler/ir/signature.h"

#include <gmock/gmock.h>

#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Signature, StatesWhatTheSizesMustSatisfy) {
  const ir::Operator op =
      checked("op f(x: f32[n], k: f32[w]) -> (y: i64[n - w + 1]) { y[i] = argmax[j < w](x[i + j]) }");
  const plan::Signature signature = ir::signature_of(op);
  const auto says = [](const char* text) { return testing::Field(&plan::Condition::message, HasSubstr(text)); };
  EXPECT_THAT(signature.requirements, ElementsAre(says("n - w + 1 must not be negative"),
                                                  says("n - w + 1 must be at most"), says("w must be at least 1")));
  EXPECT_TRUE(signature.parameters[1].optional);
  const auto refusal = [&](int64_t n, int64_t w) {
    return user_error([&] { ir::check_sizes(op, std::vector{n, w}); });
  };
  EXPECT_EQ(refusal(2, 3), kNoError);
  EXPECT_THAT(refusal(2, 4), HasSubstr("the dimension n - w + 1 of `y` is -1 at n=2,w=4"));
  EXPECT_THAT(refusal(2, 0), HasSubstr("an argmax over nothing"));
  EXPECT_THAT(refusal(int64_t{1} << 40, 1), HasSubstr("limit of 2130706432"));
}

TEST(Signature, RefusesSizesThatOverflow) {
  const auto refusal = [](const std::string& shape, const std::string& value) {
    const ir::Operator op = checked("op f(x: f32[" + shape + "]) -> (y: f32[]) { y[] = " + value + " }");
    return user_error([&] { ir::check_sizes(op, std::vector<int64_t>{2'000'000'000}); });
  };
  EXPECT_THAT(refusal("n, n, n", "1"), HasSubstr("more elements than the limit of 2^48"));
  EXPECT_THAT(refusal("n * n * n", "1"), HasSubstr("overflows"));
  EXPECT_THAT(refusal("n", "sum[j < 2 * n](1)"), HasSubstr("2 * n must be at most"));
}

}  // namespace
}  // namespace tilewright
