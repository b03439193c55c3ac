// What the planner and the families decide, without running anything.
#include <algorithm>
#include <set>

#include "compiler/backend/cuda_tools.h"
#include "compiler/error.h"
#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {
namespace {

using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;
using testing::ThrowsMessage;

Space space_of(const Case& example, const std::string& target = "sm_90a") {
  return Space(problem_of(example, Target::parse(target)));
}

Case named(const std::string& name) {
  for (const auto* cases : {&general_cases(), &product_cases()}) {
    if (const auto found = std::ranges::find(*cases, name, &Case::name); found != cases->end()) return *found;
  }
  throw std::invalid_argument(name);
}

Case down_projection() { return {"", "quant_matmul", {{"m", {1, 128}}, {"k", {11008}}, {"n", {4096}}}}; }

std::set<std::string> values_of(const Space& space, const std::string& knob) {
  SizePoint point;
  for (const SizeRange& range : space.problem().sizes) point.push_back(range.max);
  std::set<std::string> values;
  for (const Config& config : space.candidates(2, point)) {
    if (config.knobs.contains(knob)) values.insert(config.knobs.at(knob));
  }
  return values;
}

size_t launches(const Space& space, const std::string& config = "") {
  return space.compile(space.complete(Config::parse(config))).plan.launches.size();
}

TEST(Space, ListsEveryCountOfParts) {
  EXPECT_THAT(values_of(space_of(down_projection()), "parts"), IsSupersetOf({"1", "2", "3", "4", "5", "6", "7", "8"}));
}

TEST(Space, ProductsOfBytesUseTensorCoresWhileTheirSumsFit) {
  Case product = named("Integers");
  const Space space = space_of(product);
  EXPECT_THAT(space.emit(space.complete({}), Stage::Ptx), HasSubstr("k32.s32.s8.s8"));
  product.sizes["k"] = {1 << 17};
  EXPECT_FALSE(values_of(space_of(product), "family").contains("contraction"));
}

TEST(Space, GroupsAndChannelsAreRowsOfOneLaunch) {
  for (const char* name : {"GroupScales", "GroupsOfChannels", "ChannelsOfABatch"})
    EXPECT_EQ(launches(space_of(named(name)), "family=rows,cache=1"), 1) << name;
}

Case prefix_sum() {
  return {"", "op f(x: f32[m, n]) -> (y: f32[m, n]) { y[i, j] = sum[r < j + 1](x[i, r]) }", {{"m", {3}}, {"n", {900}}}};
}

TEST(Space, AWaitHoldsBackItsLaunchAlone) {
  const Space space = space_of(prefix_sum());
  const Config early = space.complete(Config::parse("family=scan,threads=32,run=5"));
  const Compiled compiled = space.compile(space.complete(early.with("wait", "2")));
  ASSERT_GT(compiled.plan.launches.size(), 1);
  for (size_t i = 0; i < compiled.plan.launches.size(); ++i) EXPECT_EQ(compiled.plan.launches[i].overlap, i != 1);
  EXPECT_THAT([&] { space.complete(early.with("wait", "1+99")); }, ThrowsMessage<UserError>(HasSubstr("'99'")));
}

TEST(Space, AGrowingSumIsAScan) { EXPECT_EQ(space_of(prefix_sum()).complete({}).knobs.at("family"), "chain"); }

TEST(Space, ConfigurationsOfTheFirstReleaseStillRun) {
  Case groups = named("GroupScales");
  groups.host_configs = {"1.family=rows,2.family=pointwise", "layout=any,2.family=pointwise"};
  Case sums = prefix_sum();
  sums.host_configs = {"family=rows,parts=2"};
  for (const Case& example : {groups, sums})
    check_case(example, {Target::parse("host"), runtime::open_host().get()}, 1);
}

TEST(Space, AReleasedConfigurationIsFollowedAsFarAsItApplies) {
  const Space space = space_of(down_projection());
  const Config fitting = space.complete(Config::parse("family=contraction,parts=2"));
  EXPECT_TRUE(space.fits(fitting));
  for (const char* text : {"1.family=rows,2.family=pointwise,2.vector=8", "family=scan,run=9", "radix=2"}) {
    EXPECT_FALSE(space.fits(Config::parse(text))) << text;
    EXPECT_EQ(space.complete(Config::parse(text)), space.complete({})) << text;
  }
  EXPECT_EQ(space.complete(fitting.with("radix", "2")), fitting);
  EXPECT_EQ(space.complete(fitting.with("stages", "7")).knobs.at("parts"), "2");
  EXPECT_THROW(space.complete(Config::parse("family=fastest")), UserError);
  EXPECT_THROW(space.complete(Config::parse("family=contraction,stages=7")), UserError);
}

TEST(Space, ASiblingForViewsKeepsItsVectorsAndTensorCores) {
  const auto sibling_of = [](const Case& example, const char* knobs) {
    const Space space = space_of(example);
    const std::vector<Config> siblings = space.for_views(space.complete(Config::parse(knobs)));
    EXPECT_EQ(siblings.size(), 1);
    return space.emit(siblings.at(0), Stage::Ptx);
  };
  const std::string pointwise = sibling_of({"", "silu_and_mul", {{"m", {1, 512}}, {"n", {1, 4096}}}}, "vector=8");
  EXPECT_THAT(pointwise, testing::ContainsRegex("ld.global[.a-z0-9:A-Z_]*.v4"));
  EXPECT_THAT(pointwise, Not(testing::ContainsRegex("(ld|st).global[.a-z]*.[bu]16")));
  EXPECT_THAT(sibling_of(down_projection(), "family=contraction"), HasSubstr("cp.async.bulk.tensor.2d"));
}

TEST(Space, OnlyProductsThatCannotCancelAreFused) {
  const auto fuses = [](const std::string& value) {
    const Space space = space_of({"",
                                  "op f(x: f32[m, n], w: f32[n], g: f32) -> (y: f32[m, n]) { y[i, j] = " + value + " }",
                                  {{"m", {64}}, {"n", {250}}}});
    const std::string ptx = space.emit(space.complete({}), Stage::Ptx);
    // The assembler is free to fuse a multiplication without a rounding mode.
    EXPECT_THAT(ptx, Not(HasSubstr("mul.f32")));
    return ptx.find("fma.rn.f32") != std::string::npos;
  };
  EXPECT_TRUE(fuses("x[i, j] * g + w[j]"));
  EXPECT_TRUE(fuses("x[i, j] / sum[r < n](x[i, r] * w[r])"));
  EXPECT_TRUE(fuses("x[i, j] * g + sum[r < n](x[i, r])"));
  EXPECT_FALSE(fuses("x[i, j] * g - max[r < n](x[i, r] * g)"));
  EXPECT_FALSE(fuses("x[i, j] * g + min[r < n](x[i, r] * -g)"));
}

TEST(Space, LaunchesThatRepeatATermOfAMaximumApproximateItAlike) {
  const Space space = space_of({"",
                                "op f(x: f16[m, n], t: f32) -> (y: f16[m, n]) {"
                                "  y[i, j] = exp(x[i, j] / t - max[r < n](x[i, r] / t)) }",
                                {{"m", {2}}, {"n", {1 << 20}}}});
  const std::string ptx = space.emit(space.complete(Config::parse("family=rows,parts=64")), Stage::Ptx);
  EXPECT_THAT(ptx, HasSubstr("div.full.f32"));
  EXPECT_THAT(ptx, Not(HasSubstr("div.rn.f32")));
}

TEST(Space, HalideSaysNothingToTheUser) {
  const Case example = {"", "op f(t: i64[n]) -> (y: f16[n, c]) { y[i, j] = t[i] == j }", {{"n", {1, 9}}, {"c", {7}}}};
  const Space space(problem_of(example, Target::parse("host")));
  testing::internal::CaptureStderr();
  space.compile(space.complete(Config::parse("vector=8")));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Space, LevelsGrow) {
  const Space space = space_of(down_projection());
  const SizePoint point = {16, 11008, 4096};
  EXPECT_EQ(space.candidates(0, point).size(), 1);
  EXPECT_GT(space.candidates(1, point).size(), 1);
  EXPECT_GT(space.candidates(2, point).size(), space.candidates(1, point).size());
}

TEST(Space, KnobsReachTheCode) {
  const Space space = space_of(down_projection());
  const Config config =
      space.complete(Config::parse("tile_m=48,tile_n=128,warpgroups=2,parts=3,split=cluster,cluster_n=1"));
  const std::string ptx = space.emit(config, Stage::Ptx);
  EXPECT_THAT(ptx, HasSubstr("wgmma.mma_async.sync.aligned.m64n48k16.f32.f16.f16"));
  EXPECT_THAT(ptx, HasSubstr("cp.async.bulk.tensor.2d"));
  EXPECT_EQ(ptx, space.emit(config, Stage::Ptx));
  const plan::Launch launch = space.compile(config).plan.launches.at(0);
  EXPECT_EQ(launch.cluster, 3);
  EXPECT_EQ(launch.spill_bytes, 0);
  EXPECT_GT(launch.registers, 0);
}

TEST(Space, ShowsTheTileProgram) {
  const Space space = space_of({"", "matmul", {{"m", {256}}, {"k", {512}}, {"n", {256}}}});
  const Config config = space.complete(Config::parse("swap=0,tile_m=128,tile_n=64,tile_k=64,stages=3,store=tma"));
  const std::string tiles = space.emit(config, Stage::Tiles);
  EXPECT_THAT(tiles, testing::ContainsRegex("ring 0: 3 stages\n +tile.: f16\\[128 x 64\\]"));
  EXPECT_THAT(tiles, testing::ContainsRegex("below 8:\n +acquire ring 0\n +mma [^\n]*\n +wait until 1 run\n +release"));
  EXPECT_THAT(tiles, HasSubstr("store (tma) "));
  const Space pointwise = space_of(named("Pointwise"));
  EXPECT_THAT(pointwise.emit(pointwise.general(), Stage::Tiles), HasSubstr("no tensor cores"));
}

TEST(Space, PartsOfEqualLengthHaveAConstantCount) {
  const Space space = space_of({"", "matmul", {{"m", {16}}, {"k", {512}}, {"n", {256}}}});
  for (const char* knobs : {"tile_k=64,parts=2,split=cluster", "tile_k=64,parts=2,split=workspace"})
    EXPECT_THAT(space.emit(space.complete(Config::parse(knobs)), Stage::Tiles), HasSubstr("below 4:")) << knobs;
}

// Every checked configuration must be free of these reports.
TEST(Assembler, ReportsProductsThatItMakesWait) {
  const Space space = space_of({"", "matmul", {{"m", {256}}, {"k", {512}}, {"n", {256}}}});
  std::string ptx = space.emit(space.complete(Config::parse("swap=0,tile_m=128,tile_n=64,store=tma")), Stage::Ptx);
  const std::string wait = "wgmma.wait_group.sync.aligned 0;";
  ptx.erase(ptx.find(wait), wait.size());
  EXPECT_THAT(backend::assemble(ptx, space.problem().target).slowdowns, testing::Contains(HasSubstr("(C751")));
}

TEST(Space, TweaksAreNeighboursAndNotListed) {
  const Space space = space_of({"", "matmul_nk", {{"m", {32}}, {"k", {1024}}, {"n", {2048}}}});
  EXPECT_THAT(values_of(space, "evict"), testing::ElementsAre("0"));
  const Config plain = space.complete(Config::parse("family=contraction"));
  const Config evicting = space.complete(Config::parse("evict=1"));
  EXPECT_THAT(space.neighbours(plain, {32, 1024, 2048}), testing::Contains(evicting));

  EXPECT_THAT(space.emit(plain, Stage::Ptx), Not(HasSubstr("cache_hint")));
  EXPECT_THAT(space.emit(evicting, Stage::Ptx), HasSubstr("cache_hint"));
}

// With one, the assembler may give a deferred tile the corner of the next.
TEST(Space, NoLoopCarriesAnUndefinedValue) {
  const Space space = space_of(named("LongEpilogue"));
  const std::string code = space.emit(space.complete(Config::parse("store=deferred,split=cluster")), Stage::Llvm);
  EXPECT_THAT(code, HasSubstr(" = phi i32 "));
  EXPECT_THAT(code, Not(testing::ContainsRegex("phi [^\n]*\\[ (undef|poison),")));
}

TEST(Space, ARefusalGivesTheReasonAndTheChoices) {
  const Space space = space_of(down_projection());
  EXPECT_THAT([&] { space.complete(Config::parse("tile_n=64,warpgroups=2")); },
              ThrowsMessage<UserError>(HasSubstr("multiple of 64 rows")));
  EXPECT_THAT([&] { space.complete(Config::parse("prats=2")); }, ThrowsMessage<UserError>(HasSubstr("parts=1|2|3")));
  EXPECT_THAT([&] { space.complete(Config::parse("layout=tall")); }, ThrowsMessage<UserError>(HasSubstr("dense")));
}

TEST(Space, AnExtentBeyondTheLimitIsRefused) {
  const Space space =
      space_of({"", "op f(x: f32[n]) -> (y: f32[]) { y[] = sum[i < n * n](x[i % n]) }", {{"n", {100000}}}});
  EXPECT_THAT([&] { launches(space, "parts=1"); }, ThrowsMessage<UserError>(HasSubstr("the limit is")));
}

TEST(Space, AComputedDimensionServesEverySizeThatACallMayHave) {
  const Space space = space_of({"",
                                "op f(x: f32[m, 2 * h]) -> (y: f32[m, h], z: f32[m * h + 1]) {\n"
                                " y[i, j] = x[i, j] * x[i, h + j]\n z[i] = sum[r < 2 * h](x[i % m, r]) }",
                                {{"m", {0, plan::kMaxExtent}}, {"h", {0, plan::kMaxExtent}}}});
  EXPECT_THAT(space.compile(space.general()).plan.preconditions, testing::IsEmpty());
}

TEST(Space, TheHostHasNoPtx) {
  const Space space = space_of(named("Pointwise"), "host");
  EXPECT_THAT([&] { space.emit(space.general(), Stage::Ptx); }, ThrowsMessage<UserError>(HasSubstr("--target")));
}

TEST(Fusion, RowsAndTheirConsumersShareALaunch) {
  for (const char* name : {"Softmax", "LongRows", "ShortRows", "ResidualInPlace"}) {
    EXPECT_EQ(launches(space_of(named(name)), "parts=1"), 1) << name;
  }
}

TEST(Fusion, SlicesOfAnOutputShareALaunch) { EXPECT_EQ(launches(space_of(named("Interleaved"))), 1); }

TEST(Fusion, ACachedRowIsReadOnce) {
  const Space space = space_of({"", "softmax", {{"m", {64}}, {"n", {2048}}}});
  const std::string ptx =
      space.emit(space.complete(Config::parse("cache=1,lanes=256,threads=256,vector=8,parts=1")), Stage::Ptx);
  EXPECT_THAT(ptx, HasSubstr("ld.global.v4"));
  EXPECT_EQ(ptx.find("ld.global"), ptx.rfind("ld.global"));
}

TEST(Accesses, ShiftedStridedAndTransposedReadsUseVectors) {
  const std::pair<const char*, const char*> examples[] = {
      {"sum[r < 3](x[i, j + r - 1])", "family=columns,share=0,parts=1,"},
      {"x[i, 2 * j] - x[i, 2 * j + 1]", ""},
      {"x[i, j] + x[j, i]", ""}};
  for (const auto& [value, knobs] : examples) {
    const Space space =
        space_of({"", std::string("op f(x: f16[n, n]) -> (y: f16[n, n]) { y[i, j] = ") + value + " }", {{"n", {512}}}});
    const std::string ptx =
        space.emit(space.complete(Config::parse(std::string(knobs) + "vector=8,unroll=8")), Stage::Ptx);
    EXPECT_THAT(ptx, HasSubstr("ld.global.v4")) << value;
    EXPECT_THAT(ptx, Not(HasSubstr("ld.global.b16"))) << value;
    EXPECT_THAT(ptx, Not(HasSubstr("ld.local"))) << value;
  }
}

TEST(Fusion, ASmallOperatorRunsInOneBlock) { EXPECT_EQ(launches(space_of(named("Codebook")), "layout=block"), 1); }

TEST(Fusion, ProductsThatShareAnOperandShareALaunch) { EXPECT_EQ(launches(space_of(named("Gated")), "parts=1"), 1); }

TEST(Families, ProductsInsideALargerOperatorReachTensorCores) {
  const Space space = space_of(named("Attention"));
  EXPECT_THAT(space.emit(space.complete({}), Stage::Ptx), HasSubstr("wgmma"));
}

TEST(Families, ConvolutionsReachTensorCores) {
  for (const char* name : {"WindowsOverChannels", "WindowsWithChannelsLast"}) {
    EXPECT_TRUE(values_of(space_of(named(name)), "family").contains("contraction")) << name;
  }
}

TEST(Families, AThreadStoresToOneOfVeryLongRows) {
  const Space space = space_of({"", "segment_sum.grad", {{"n", {3000}}, {"f", {50000}}, {"g", {8}}}});
  EXPECT_EQ(space.complete({}).knobs.at("unroll"), "1");
}

TEST(Families, RecurrencesAreRecognisedByTheirForm) {
  EXPECT_TRUE(values_of(space_of(named("RunningSum")), "family").contains("scan"));
  EXPECT_TRUE(values_of(space_of(named("GatedScan")), "family").contains("scan"));
  EXPECT_TRUE(values_of(space_of(named("DelayLine")), "family").contains("jump"));
  EXPECT_EQ(values_of(space_of(named("Nonlinear")), "family"), (std::set<std::string>{"chain", "sequential"}));
}

TEST(Families, ManyGroupsAreNotSummedInTurn) {
  const Space space = space_of({"", "segment_sum", {{"n", {1 << 20}}, {"f", {64}}, {"g", {100000}}}, "T=f32"});
  EXPECT_EQ(space.complete({}).knobs.at("family"), "sorted");
}

TEST(Families, DefaultsForLargeTensorsSuitTheCaches) {
  const std::tuple<const char*, const char*, const char*> examples[] = {
      {"op f(x: f16[4096, 2048], at: i32[2048]) -> (y: f16[4096, 2048]) { y[i, j] = x[i, at[j]] }", "family", "staged"},
      {"op f(x: f16[2048, 64, 64]) -> (y: f16[2048, 66, 66]) { y[c, i, j] = x[c, abs(i - 1), abs(j - 1)] }", "family",
       "flat"},
      {"op f(x: f16[4096, 2048]) -> (y: f16[2048, 4096]) { y[i, j] = x[j, i] }", "lanes", "8"},
      {"op f(x: u8[8388608]) -> (y: f16[8388608]) { y[i] = x[i] }", "vector", "8"},
      {"op f(x: f32[33554432]) -> (y: f32[33554432]) { y[i] = sum[r < i + 1](x[r]) }", "span", "16"}};
  for (const auto& [source, knob, value] : examples)
    EXPECT_EQ(space_of({"", source}).complete({}).knobs.at(knob), value) << source;
}

TEST(Families, HintNoTensorThatAllWarpsShare) {
  const Space space = space_of({"", "op f(x: f32[1048576], s: f32[]) -> (y: f32[1048576]) { y[i] = x[i] * s[] }"});
  const std::string ptx = space.emit(space.complete(Config::parse("warm=1,unroll=1")), Stage::Ptx);
  ASSERT_THAT(ptx, HasSubstr("prefetch"));
  EXPECT_EQ(ptx.find("prefetch"), ptx.rfind("prefetch"));
}

TEST(Families, FloatAtomicsNeedPermission) {
  Problem problem = problem_of(named("ManyGroups"), Target::parse("sm_90a"));
  EXPECT_THROW(Space(problem).complete(Config::parse("family=atomic")), UserError);
  problem.allow_atomics = true;
  const Space space(problem);
  EXPECT_THAT(space.emit(space.complete(Config::parse("family=atomic")), Stage::Ptx), HasSubstr("red.global.add."));
}

}  // namespace
}  // namespace tilewright::test_support
