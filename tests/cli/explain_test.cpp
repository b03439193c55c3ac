// What `explain` says is true, and its cures work.
#include <nlohmann/json.hpp>

#include "tests/cli/shell.h"

namespace tilewright::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Explain : public Shell {
 protected:
  Json launches(const std::string& words) { return Json::parse(succeed("tilewright explain --format json " + words)); }

  Json launches_of(const std::string& text, const std::string& words) {
    folder.write("f.tw", text);
    return launches("f.tw --target sm_80 " + words);
  }

  template <typename Value = std::string>
  static std::vector<Value> column(const Json& rows, const char* name) {
    std::vector<Value> values;
    for (const Json& row : rows) values.push_back(row.at(name));
    return values;
  }

  static std::string advice(const Json& rows) { return fmt::to_string(fmt::join(column(rows, "advice"), "\n")); }
  static bool has_tensor_cores(const Json& rows) {
    return std::ranges::count(column<bool>(rows, "tensor_cores"), true);
  }
};

struct Refusal {
  const char* name;
  const char* parameters;
  const char* refused;
  const char* cause;
  const char* cured;
};

class ExplainProduct : public Explain, public testing::WithParamInterface<Refusal> {};

TEST_P(ExplainProduct, NamesTheCauseAndItsCureGetsTensorCores) {
  const auto with = [&](const char* value) {
    return launches_of(fmt::format("op f({}) -> (y: f32[m, n]) {{\n  y[i, j] = {}\n}}", GetParam().parameters, value),
                       "--shape m=512,k=512,n=512");
  };
  const Json refused = with(GetParam().refused);
  EXPECT_FALSE(has_tensor_cores(refused));
  EXPECT_THAT(advice(refused), AllOf(HasSubstr("line 2: no tensor cores: "), HasSubstr(GetParam().cause)));
  const Json cured = with(GetParam().cured);
  EXPECT_TRUE(has_tensor_cores(cured));
  EXPECT_THAT(advice(cured), Not(HasSubstr("no tensor cores")));
}

constexpr const char* kHalves = "x: f16[m, k], w: f16[n, k]";

INSTANTIATE_TEST_SUITE_P(
    , ExplainProduct,
    testing::Values(Refusal{"Floats", "x: f32[m, k], w: f32[n, k]", "sum[r < k](x[i, r] * w[j, r])", "`x[i, r]` is f32",
                            "sum[r < k](bf16(x[i, r]) * bf16(w[j, r]))"},
                    Refusal{"MixedHalves", "x: f16[m, k], w: bf16[n, k]", "sum[r < k](x[i, r] * w[j, r])",
                            "is f16 and `w[j, r]` is bf16", "sum[r < k](bf16(x[i, r]) * w[j, r])"},
                    Refusal{"BothComputed", kHalves, "sum[r < k](tanh(x[i, r]) * tanh(w[j, r]))",
                            "both operands are computed in f32", "sum[r < k](f16(tanh(x[i, r])) * tanh(w[j, r]))"},
                    Refusal{"WideIntegers", "x: i32[m, k], w: i8[n, k]", "sum[r < k](x[i, r] * w[j, r])",
                            "wider than 8 bits", "sum[r < k](i8(x[i, r]) * w[j, r])"},
                    Refusal{"BoundOfBothSides", kHalves, "sum[r < i + j](x[i, r] * w[j, r])",
                            "the sum's bound `i + j` varies", "sum[r < i](x[i, r] * w[j, r])"},
                    Refusal{"MaskOfBothSides", kHalves, "sum[r < k](where(r < i + j, x[i, r] * w[j, r], 0))",
                            "put the `where` around one operand", "sum[r < k](where(r < i, x[i, r] * w[j, r], 0))"},
                    Refusal{"Distance", kHalves, "sum[r < k](pow(x[i, r] - w[j, r], 2))", "no product of two matrices",
                            "sum[r < k](x[i, r] * x[i, r]) - 2 * sum[r < k](x[i, r] * w[j, r]) + "
                            "sum[r < k](w[j, r] * w[j, r])"}),
    [](const auto& info) { return info.param.name; });

TEST_F(Explain, NamesAMatrixThatIsChosenForEachRow) {
  const std::string experts = R"(op f(x: f16[m, k], w: f16[e, n, k], expert: i32[m]) -> (y: f16[m, n]) {
                                   y[i, j] = sum[r < k](x[i, r] * w[expert[i], j, r]) })";
  EXPECT_THAT(advice(launches_of(experts, "--shape m=512,k=512,n=512,e=5000")),
              AllOf(HasSubstr("`expert[i]` picks a matrix for each row"), HasSubstr("up to 4096 matrices")));
  const Json cured = launches_of(experts, "--shape m=512,k=512,n=512,e=8");
  EXPECT_TRUE(has_tensor_cores(cured));
  EXPECT_THAT(advice(cured), AllOf(Not(HasSubstr("no tensor cores")), Not(HasSubstr("is unpacked"))));
}

TEST_F(Explain, BlamesTheTargetTheLayoutOrTheChoiceWhereTheTextIsSound) {
  const std::string product = "matmul --shape m=256,k=256,n=256 ";
  EXPECT_THAT(advice(launches(product + "--target host")), HasSubstr("the target host has none"));
  EXPECT_THAT(advice(launches(product + "--target sm_80 --config layout=any")), HasSubstr("layout=any takes any"));
  EXPECT_THAT(advice(launches(product + "--target sm_80 --config family=columns")),
              HasSubstr("--config family=contraction"));
  EXPECT_THAT(column(launches(product + "--target sm_80 --config family=contraction,parts=1"), "advice"),
              ElementsAre(""));
}

TEST_F(Explain, GivesEachLaunchItsLinesAndTheWorkspaceThatIsAlive) {
  const Json rows = launches_of(
      "# A norm, a product and a maximum.\r\n"
      "op f(x: f16[m, d], w: f16[d, d]) -> (y: f16[m, d]) {\r\n"
      "  let s[i < m] = sum[r < d](x[i, r] * x[i, r])\r\n"
      "  let scale[i < m] = rsqrt(s[i])\r\n"
      "\r\n"
      "  let o[i < m, j < d] = sum[r < d](x[i, r] * w[r, j]) * scale[i]\r\n"
      "  y[i, j] = o[i, j] - max[r < d](o[i, r])\r\n"
      "}\r\n",
      "--shape m=1..1024,d=512 --config parts=1,1.family=rows,3.family=rows");
  EXPECT_THAT(column<int>(rows, "launch"), ElementsAre(1, 2, 3));
  EXPECT_THAT(column(rows, "lines"), ElementsAre("3", "4,6", "7"));
  EXPECT_THAT(column(rows, "family"), ElementsAre("rows", "contraction", "rows"));
  EXPECT_THAT(column<bool>(rows, "tensor_cores"), ElementsAre(false, true, false));
  EXPECT_THAT(column(rows, "writes"), ElementsAre("s", "o", "y"));
  constexpr int kRows = 4 * 1024;
  EXPECT_THAT(column<int>(rows, "workspace_bytes"), ElementsAre(kRows, kRows * 513, kRows * 512));
  EXPECT_THAT(column<double>(rows, "estimate_us"), testing::Each(testing::Gt(0)));
  EXPECT_THAT(
      column(rows, "advice"),
      ElementsAre(HasSubstr("line 3: `s` is not fused: line 4 uses each element for many results"),
                  HasSubstr("line 6: `o` is not fused: the reduction on line 7 runs across a product's tiles"), ""));
}

TEST_F(Explain, NamesAnActivationThatCostsALaunchAndItsCureSparesThat) {
  const auto with = [&](const char* term) {
    return launches_of(fmt::format(R"(op f(x: f16[m, d], w: f16[d, d]) -> (y: f16[m, d]) {{
                                        let s[i < m, j < d] = sum[r < d](x[i, r] * w[r, j])
                                        let h[i < m, j < d] = f16(max(s[i, j], 0) * s[i, j])
                                        y[i, j] = sum[r < d]({}) }})",
                                   term),
                       "--shape m=1024,d=1024 --config parts=1");
  };
  const Json written_out = with("max(s[i, r], 0) * w[r, j] * s[i, r]");
  EXPECT_THAT(column<bool>(written_out, "tensor_cores"), ElementsAre(true, false, true));
  EXPECT_THAT(advice(written_out), HasSubstr("give that operand a `let` of its own"));
  EXPECT_THAT(column(with("h[i, r] * w[r, j]"), "writes"), ElementsAre("h_rounded", "y"));
}

TEST_F(Explain, NamesAnOperandThatIsCopied) {
  EXPECT_THAT(advice(launches("matmul --shape m=512,k=511,n=512 --target sm_80")),
              HasSubstr("is copied first: tiles load only along a last axis of a multiple of 16 bytes"));
}

TEST_F(Explain, NamesAShiftedReadOfASumAndALoopThatRunsInOrder) {
  const Json rows = launches_of(R"(op f(x: f32[m, n]) -> (y: f32[m], z: f32[m]) {
                                     let s[i < m] = sum[j < n](x[i, j])
                                     y[i] = s[i + 1] - s[i]
                                     for i < m: z[i] = tanh(z[i - 1]) + x[i, 0] })",
                                "--shape m=100000,n=64");
  EXPECT_THAT(advice(rows), AllOf(HasSubstr("line 2: `s` is not fused: line 3 reads it as `s[i + 1]`"),
                                  HasSubstr("line 4: no scan or scatter")));
}

TEST_F(Explain, TracesAGradientToTheLinesThatItDerives) {
  folder.write("f.tw", R"(op f(x: f32[m, k], w: f32[k, n]) -> (y: f32[m, n]) {
                            y[i, j] = sum[r < k](x[i, r] * w[r, j]) })");
  const Json rows = launches("f.tw.grad --shape m=512,k=256,n=128 --target sm_80 --config parts=1");
  EXPECT_THAT(column(rows, "lines"), ElementsAre("2", "2"));
  EXPECT_THAT(column(rows, "advice"), testing::Each(HasSubstr("line 2: no tensor cores")));
}

class ExplainStored : public Explain {
 protected:
  ExplainStored() {
    folder.write(
        "f.tw",
        "op f(x: f32[m, 64], w: f32[64, 64]) -> (y: f32[m, 64]) {\n y[i, j] = sum[r < 64](x[i, r] * w[r, j]) }");
    succeed(kTune);
  }

  // `host` has no peak rates, and a later run keeps those that the file has.
  void change(const std::string& sql) { tuner::Store(folder / "t.db").connection().execute_script(sql); }

  static constexpr const char* kTune =
      "tilewright tune f.tw --shape m=64 --config family=rows --target host --space 0 --no-fallback -j1 --db t.db";
};

TEST_F(ExplainStored, ShowsTheWinnerByItsNameAndRefusesWhatIsNotStored) {
  EXPECT_THAT(column(launches("f --db t.db"), "family"), ElementsAre("rows"));
  expect_mistake("tilewright explain f --db t.db --shape m=65", "no winner of f for these sizes");
  expect_mistake("tilewright explain f --db t.db --target sm_80", "and this target");
  expect_mistake("tilewright explain f --db t.db --config parts=2", "excludes");
  succeed("tilewright db export --db t.db -o ship.db");
  expect_mistake("tilewright explain f --db ship.db", "an export leaves out");
  EXPECT_THAT(column(launches("f.tw --db ship.db --shape m=1..100"), "lines"), ElementsAre("2"));
  succeed("sed -i 's/= sum/= 2 * sum/' f.tw");
  expect_mistake("tilewright explain f.tw --db t.db", "stale");
}

TEST_F(ExplainStored, TuneAndTheReportWarnOfALongKernelFarUnderTheRoofline) {
  EXPECT_THAT(attempt(kTune).err, Not(HasSubstr("roofline")));
  // At 1 GB/s the three tensors take 49.152 us.
  const auto with = [&](double us, double gbps) {
    change(
        fmt::format("UPDATE trials SET (p20_us, p50_us, p80_us) = ({0}, {0}, {0}) WHERE p50_us NOTNULL; "
                    "UPDATE devices SET peak_gbps = {1}",
                    us, gbps));
    return attempt(kTune).err;
  };
  EXPECT_THAT(with(200, 1), AllOf(HasSubstr("f m=64 reaches 24.6% of the roofline"), Not(HasSubstr("warning"))));
  EXPECT_THAT(with(19, 100), AllOf(HasSubstr("reaches 2.59% of the roofline"), Not(HasSubstr("warning"))));
  EXPECT_THAT(succeed("tilewright report --db t.db"), Not(HasSubstr("reaches only")));

  const auto warns = AllOf(HasSubstr("reaches only 16% of the roofline"), HasSubstr("line 2: no tensor cores"));
  EXPECT_THAT(with(300, 1), AllOf(warns, HasSubstr("tilewright explain f --db t.db --shape m=64")));
  EXPECT_THAT(succeed("tilewright report --db t.db"), AllOf(warns, HasSubstr("<th>workspace_bytes</th>")));

  // Its 524,288 operations take 2.1 us at a quarter of this rate, since they are in f32.
  change("UPDATE devices SET peak_tflops = 1");
  EXPECT_THAT(with(10, 1000), HasSubstr("reaches 21% of the roofline"));
}

}  // namespace
}  // namespace tilewright::test
