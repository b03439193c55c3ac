// Choosing a stored variant, through the public interface.
#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/formulas.h"
#include "tests/runtime/support/scale_call.h"
#include "tests/runtime/support/stored_examples.h"

namespace tilewright::test {
namespace {

using testing::ElementsAre;

class Dispatch : public testing::Test {
 protected:
  tw::Operator open(uint64_t flags = 0, const char* types = nullptr) {
    tw::OperatorOptions options;
    options.flags = flags;
    options.types = types;
    return tw::Database(database_.path()).open("scale", options);
  }

  static std::string config(const tw::Operator& op, int64_t n) { return op.select(ScaleCall(n).arguments).config; }

  void add_typed(const std::string& types, ElementType type) {
    Tuning tuning = scale_tuning({strided_scale(types)});
    tuning.types = types;
    tuning.signature.parameters[0].type = type;
    database_.add(tuning);
  }

  ScratchDatabase database_;
};

TEST_F(Dispatch, EachSizeGetsItsIntervalsWinner) {
  database_.add({scale_signature(), {{{{1, 16}}, {strided_scale("small")}}, {{{17, 999}}, {strided_scale("large")}}}});
  const tw::Operator op = open();
  for (int round = 0; round < 2; ++round) {
    for (int n = 1; n <= 999; ++n) ASSERT_EQ(config(op, n), n <= 16 ? "small" : "large");
  }
  EXPECT_FAILURE(config(op, 1000), TW_NOT_TUNED, "scale is not tuned for n=1000");
  EXPECT_FAILURE(config(op, 1000), TW_NOT_TUNED, "n=1..999 for host");
}

TEST_F(Dispatch, MisalignedAndStridedTensorsGetALaterVariant) {
  database_.add(scale_tuning());
  const tw::Operator op = open();
  ScaleCall call(8);
  EXPECT_STREQ(op.select(call.arguments).config, "dense");

  call.n = 3;
  call.arguments[0].byte_offset = 7 * sizeof(float);
  int64_t backwards = -2;
  call.arguments[0].strides = &backwards;
  EXPECT_STREQ(op.select(call.arguments).config, "strided");
  op.launch(call.arguments);
  EXPECT_THAT(call.y, ElementsAre(16, 12, 8, -1, -1, -1, -1, -1));
}

TEST_F(Dispatch, TellsWhichCallsFallBackAndCountsThoseLaunched) {
  Tuning tuning = scale_tuning();
  tuning.intervals.push_back({{{0, 9999}}, {strided_scale("general")}, false});
  database_.add(tuning);
  const tw::Operator op = open(TW_ALLOW_UNTUNED_SIZES);
  const ScaleCall tuned(8);
  const ScaleCall large(5000);
  ScaleCall shifted(8);
  shifted.n = 4;
  shifted.arguments[0].byte_offset = sizeof(float);
  EXPECT_EQ(op.select(tuned.arguments).fallback, TW_NO_FALLBACK);
  EXPECT_EQ(op.select(large.arguments).fallback, TW_UNTUNED_SIZES);
  EXPECT_EQ(op.select(shifted.arguments).fallback, TW_ANY_LAYOUT);
  EXPECT_STREQ(op.select(shifted.arguments).unmet, "x is aligned to 16 bytes");
  op.prepare(shifted.arguments);
  op.launch(tuned.arguments);
  EXPECT_THAT(op.fallbacks(), testing::FieldsAre(testing::_, 0, 0, testing::StrEq("")));

  op.launch(shifted.arguments);
  op.launch(shifted.arguments);
  op.launch(large.arguments);
  EXPECT_THAT(op.fallbacks(), testing::FieldsAre(testing::_, 2, 1, testing::StrEq("x is aligned to 16 bytes")));
}

TEST_F(Dispatch, FillsNoMoreOfAChoiceThanAnOlderHeaderHad) {
  database_.add(scale_tuning());
  const tw::Operator op = open();
  const ScaleCall call(8);
  tw_choice choice = {.struct_size = offsetof(tw_choice, fallback), .unmet = "the caller's next field"};
  EXPECT_EQ(tw_select(op.handle(), call.arguments.data(), 3, nullptr, &choice), TW_OK);
  EXPECT_STREQ(choice.config, "dense");
  EXPECT_STREQ(choice.unmet, "the caller's next field");
  choice.struct_size = 0;
  EXPECT_EQ(tw_select(op.handle(), call.arguments.data(), 3, nullptr, &choice), TW_INVALID_ARGUMENT);
}

TEST_F(Dispatch, ALayoutThatNoVariantTakesNamesThePrecondition) {
  database_.add(scale_tuning({dense_scale()}));
  ScaleCall call(8);
  call.n = 4;
  call.arguments[0].byte_offset = sizeof(float);
  EXPECT_FAILURE(open().launch(call.arguments), TW_NOT_TUNED, "x is aligned to 16 bytes");
}

TEST_F(Dispatch, EmptyOutputsNeedNoWinner) {
  database_.add(scale_tuning());
  EXPECT_EQ(open().select(ScaleCall(0).arguments).launches, 0);
  EXPECT_NO_THROW(open().launch(ScaleCall(0).arguments));
}

TEST_F(Dispatch, AGeneralKernelNeedsTheOptInAndComesAfterEveryTunedOne) {
  database_.add({scale_signature(), {{{{100, 200}}, {strided_scale("older")}}}});
  database_.add(
      {scale_signature(), {{{{1, 10}}, {strided_scale("tuned")}}, {{{0, 9999}}, {strided_scale("general")}, false}}});
  EXPECT_FAILURE(config(open(), 50), TW_NOT_TUNED, "allow untuned sizes");
  EXPECT_EQ(config(open(TW_ALLOW_UNTUNED_SIZES), 50), "general");
  EXPECT_EQ(config(open(TW_ALLOW_UNTUNED_SIZES), 150), "older");
}

TEST_F(Dispatch, TheLatestTuningWinsAndAnOlderTextIsForgotten) {
  database_.add(scale_tuning({strided_scale("first")}));
  database_.add({scale_signature(), {{{{1, 10}}, {strided_scale("second")}}}});
  EXPECT_EQ(config(open(), 5), "second");
  EXPECT_EQ(config(open(), 50), "first");

  database_.add(
      {.signature = scale_signature(), .intervals = {{{{1, 10}}, {strided_scale("edited")}}}, .content = "new"});
  EXPECT_EQ(config(open(), 5), "edited");
  EXPECT_FAILURE(config(open(), 50), TW_NOT_TUNED, "n=1..10");
}

TEST_F(Dispatch, AnotherModelsWinnersNeedTheOptIn) {
  Tuning sibling = scale_tuning({strided_scale("sibling")});
  sibling.model = "Another CPU";
  database_.add({scale_signature(), {{{{1, 10}}, {strided_scale("own")}}}});
  database_.add(sibling);
  EXPECT_FAILURE(config(open(), 50), TW_NOT_TUNED, "sibling device");
  EXPECT_FAILURE(config(open(), 50), TW_NOT_TUNED, "on Another CPU");
  EXPECT_EQ(config(open(TW_ALLOW_SIBLING_DEVICE), 50), "sibling");
  EXPECT_EQ(config(open(TW_ALLOW_SIBLING_DEVICE), 5), "own");
}

TEST_F(Dispatch, CodeForInstructionsThatThisCpuLacksIsNeverOffered) {
  Tuning newer = scale_tuning();
  newer.model = "A later CPU (x86-64-v9)";
  database_.add(newer);
  EXPECT_FAILURE(config(open(TW_ALLOW_SIBLING_DEVICE), 5), TW_NOT_TUNED, "on A later CPU");
}

TEST_F(Dispatch, ElementTypesChooseAmongStoredTypes) {
  add_typed("T=f32", ElementType::F32);
  add_typed("T=i4", ElementType::I4);
  add_typed("T=u4", ElementType::U4);
  add_typed("T=bool", ElementType::Bool);
  EXPECT_EQ(config(open(), 4), "T=f32");

  ScaleCall call(4);
  call.arguments[0].dtype = tw::dtype_of<bool>();
  EXPECT_STREQ(open().select(call.arguments).config, "T=bool");
  call.arguments[0].dtype = tw::kBF16;
  EXPECT_FAILURE(open().select(call.arguments), TW_INVALID_ARGUMENT, "x has the type bf16");
  EXPECT_FAILURE(open().select(call.arguments), TW_INVALID_ARGUMENT, "scale<T=f32>(x: f32[n], factor: f32, y: f32[n])");

  int64_t pairs = 2;
  call.arguments[0].shape = &pairs;
  call.arguments[0].dtype = tw::dtype_of<int8_t>();
  EXPECT_FAILURE(open().select(call.arguments), TW_INVALID_ARGUMENT, "several stored types");
  EXPECT_STREQ(open(0, "T = u4").select(call.arguments).config, "T=u4");
  EXPECT_FAILURE(open(0, "T=f64"), TW_NOT_TUNED, "not tuned for T=f64");
}

TEST_F(Dispatch, InfersOutputsFromInputsAndStatedSizes) {
  Tuning tuning = scale_tuning();
  tuning.signature.sizes.emplace_back("g");
  tuning.signature.parameters[2].shape = {plan::size(0) - plan::size(1)};
  tuning.intervals[0].bounds.push_back({1, 9});
  database_.add(tuning);

  ScaleCall call(8);
  call.arguments[2] = tw::kLeftOut;
  EXPECT_FAILURE(open().infer(call.arguments), TW_INVALID_ARGUMENT, "the size g");
  tw_size g = {"g", 3};
  tw::CallOptions options;
  options.sizes = &g;
  options.size_count = 1;
  EXPECT_EQ(open().infer(call.arguments, options)[2].extents[0], 5);
  g.value = 9;
  EXPECT_FAILURE(open().infer(call.arguments, options), TW_INVALID_ARGUMENT, "y: f32[n - g] would be [-1]");
}

TEST_F(Dispatch, DescribesWhatIsStored) {
  database_.add(scale_tuning());
  const tw::Database database(database_.path());
  EXPECT_THAT(database.operators(), ElementsAre("scale"));
  EXPECT_FAILURE(database.open("x'; DROP TABLE code"), TW_NOT_FOUND, "It has scale");

  const tw::Operator op = open();
  ASSERT_EQ(op.signature().parameter_count, 3);
  EXPECT_THAT(op.signature().parameters[2],
              testing::FieldsAre(testing::StrEq("y"), testing::StrEq("f32"), testing::StrEq("n"), TW_OUTPUT, 1, 0));
  EXPECT_FAILURE(op.launch({tw::scalar(1)}), TW_INVALID_ARGUMENT, "takes 3 arguments");
}

TEST_F(Dispatch, MisuseOfTheInterfaceIsDetected) {
  database_.add(scale_tuning());
  const tw::Operator op = open();
  const ScaleCall call(4);
  tw_database* database = nullptr;
  EXPECT_EQ(tw_database_open(nullptr, &database), TW_INVALID_ARGUMENT);
  EXPECT_EQ(tw_launch(nullptr, call.arguments.data(), 3, nullptr, nullptr), TW_INVALID_ARGUMENT);
  EXPECT_EQ(tw_launch(op.handle(), nullptr, 3, nullptr, nullptr), TW_INVALID_ARGUMENT);
  EXPECT_THAT(tw_last_error(), testing::HasSubstr("`arguments` is NULL"));

  struct {
    tw_call_options known;
    uint64_t newer;
  } options = {};
  const auto launch = [&] { return tw_launch(op.handle(), call.arguments.data(), 3, nullptr, &options.known); };
  EXPECT_EQ(launch(), TW_INVALID_ARGUMENT);
  options.known.struct_size = sizeof(options);
  EXPECT_EQ(launch(), TW_OK);
  options.newer = 1;
  EXPECT_EQ(launch(), TW_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace tilewright::test
