#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "compiler/error.h"
#include "tests/tuner/support/scratch.h"
#include "tuner/common/text.h"
#include "tuner/common/work.h"
#include "tuner/input/infer_sizes.h"
#include "tuner/input/npy.h"
#include "tuner/job/job_file.h"

namespace tilewright::tuner {
namespace {

using reference::HostTensor;
using testing::ElementsAre;
using testing::HasSubstr;

#define EXPECT_REFUSAL(statement, words) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<UserError>(HasSubstr(words)))

std::string checked(const std::string& name, const std::string& shape) {
  const ir::Operator op = load_operator(name);
  return shape_text(op.sizes, checked_box(op, parse_shape(shape)));
}

ir::Operator operator_from(const std::string& text) { return language::check({"test.tw", text}); }

TEST(Shape, IsReadAsPeopleTypeIt) { EXPECT_EQ(checked("matmul", " n = 3,\tm=1 .. 8, k=0,\r\n"), "m=1..8,k=0,n=3"); }

TEST(Shape, MistakesSayWhatToDo) {
  EXPECT_REFUSAL(checked("matmul", "m=1,k=2"), "--shape n=128");
  EXPECT_REFUSAL(checked("matmul", "m=1,k=2,n=3,q=1"), "its sizes are m, k, n");
  EXPECT_REFUSAL(parse_shape("m=1,m=2"), "given twice");
  EXPECT_REFUSAL(parse_shape("m=8..1"), "write m=1..8");
  for (const char* text : {"m=1.5", "m=4k", "m=1..", "m=1...3", "m=1 k=2"})
    EXPECT_REFUSAL(parse_shape(text), "whole number");
  for (const char* text : {"m=-1", "m=2147483647", "m=99999999999999999999"})
    EXPECT_REFUSAL(parse_shape(text), "limits");
  EXPECT_REFUSAL(parse_shape("m"), "NAME=VALUE");
  EXPECT_THROW(checked("matmul", "m=2000000000,k=2000000000,n=1"), UserError);
}

TEST(Shape, MayHaveACornerThatTheOperatorForbids) {
  const ir::Operator op =
      operator_from("op f(x: f32[n], t: f32[w]) -> (y: f32[n - w + 1]) { y[i] = sum[r < w](x[i + r] * t[r]) }");
  EXPECT_NO_THROW(checked_box(op, parse_shape("n=8,w=1..16")));
  EXPECT_THROW(checked_box(op, parse_shape("n=8,w=16")), UserError);
}

TEST(Duration, TakesUnits) {
  EXPECT_EQ(parse_duration("90", "--budget"), 90);
  EXPECT_EQ(parse_duration("1.5 m", "--budget"), 90);
  EXPECT_EQ(parse_duration("250ms", "--budget"), 0.25);
  for (const char* text : {"", "-1s", "nan", "inf", "5x"}) EXPECT_REFUSAL(parse_duration(text, "--budget"), "--budget");
}

std::string npy(const std::string& type, bool fortran, const std::string& shape, const std::string& data,
                char version = 1) {
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type, fortran ? "True" : "False", shape);
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return std::string("\x93NUMPY") + version + '\0' + length + header + data;
}

std::vector<int64_t> values_in(const std::string& bytes) {
  std::istringstream file(bytes);
  const HostTensor tensor = read_npy(file, "x.npy");
  std::vector<int64_t> values;
  for (int64_t i = 0; i < tensor.element_count(); ++i) values.push_back(tensor.integer_at(i));
  return values;
}

TEST(Npy, ReadsEveryOrderAndVersion) {
  EXPECT_THAT(values_in(npy("'|i1'", false, "(2, 3)", "\1\2\3\4\5\6")), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(values_in(npy("'|i1'", true, "(2L, 3L)", "\1\4\2\5\3\6", 2)), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(values_in(npy("'|u1'", true, "(2, 2, 2)", "\1\5\3\7\2\6\4\10", 3)), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(values_in(npy("'>i4'", false, "()", {0, 0, 1, 2})), ElementsAre(258));
  EXPECT_THAT(values_in(npy("'<f8'", true, "(0, 5)", "")), ElementsAre());
}

TEST(Npy, RefusesWhatItCannotRead) {
  EXPECT_REFUSAL(values_in("1,2,3\n"), "x.npy: it is not a .npy file");
  EXPECT_REFUSAL(values_in("PK\3\4 and so on"), ".npz");
  EXPECT_REFUSAL(values_in(npy("'<c8'", false, "(1,)", "12345678")), "astype");
  EXPECT_REFUSAL(values_in(npy("[('a', '<i4')]", false, "(1,)", "1234")), "records");
  EXPECT_REFUSAL(values_in(npy("'<f4'", false, "(100000, 100000)", "1234")), "cut short");
  EXPECT_REFUSAL(values_in(npy("'<f4'", false, "(2000000000, 2000000000, 2000000000)", "")), "limit");
  EXPECT_REFUSAL(values_in(npy("'<f4'", false, "(1, 1, 1, 1, 1, 1, 1, 1, 1)", "1234")), "limit");
}

TEST(Npy, ReadsOrRefusesEveryMutation) {
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string bytes = npy("'>i4'", true, "(2, 3)", std::string(24, 'x'));
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (i % 4 == 0) bytes.resize(random() % bytes.size());
    try {
      EXPECT_LE(values_in(bytes).size(), 24);
    } catch (const UserError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

class Files : public testing::Test {
 protected:
  std::string zeros(const std::string& name, ElementType type, const std::vector<int64_t>& shape) {
    write_tensor(folder / name, HostTensor(type, shape));
    return name + "=" + folder / name;
  }

  static std::string inferred(const ir::Operator& op, const std::vector<std::string>& items,
                              const std::string& shape = "") {
    SizeBindings sizes = parse_shape(shape);
    infer_sizes(op, read_inputs(op, items), sizes);
    return shape_text(op.sizes, bind_sizes(op.sizes, sizes));
  }

  test::Scratch folder;
};

TEST_F(Files, Bf16TravelsAsFloat32) {
  HostTensor tensor(ElementType::BF16, {1});
  tensor.set_real(0, 1.5);
  write_tensor(folder / "x.npy", tensor);
  EXPECT_THAT(folder.read("x.npy"), HasSubstr("{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }"));
  EXPECT_EQ(folder.read("x.npy").size() % 64, 4);
  const ir::Operator op = operator_from("op f(x: bf16[n]) -> (y: bf16[n]) { y[i] = x[i] }");
  EXPECT_EQ(read_inputs(op, {"x=" + folder / "x.npy"}).at(0).real_at(0), 1.5);
}

TEST_F(Files, SizesAreSolvedFor) {
  const ir::Operator op =
      operator_from("op f(s: f32[k / 4], w: i4[k], x: f32[2 * h + 1]) -> (y: f32[h]) { y[i] = x[i] + s[0] * w[0] }");
  const std::vector<std::string> items = {zeros("s", ElementType::F32, {2}), zeros("w", ElementType::U8, {5}),
                                          zeros("x", ElementType::F32, {7})};
  EXPECT_EQ(inferred(op, items), "k=10,h=3");
  EXPECT_EQ(inferred(op, items, "k=9"), "k=9,h=3");
  EXPECT_REFUSAL(inferred(op, items, "k=12"), "axis 0 of 'w' has length 5, but must have 6");
  EXPECT_EQ(inferred(op, items, "h=1..3"), "k=10,h=1..3");
  EXPECT_REFUSAL(inferred(op, items, "h=1..4"), "h is at most 4");
}

TEST_F(Files, InputsMustFitTheirParameters) {
  const ir::Operator op = operator_from("op f(x: f16[n], a: i8) -> (y: f16[n]) { y[i] = x[i] * a }");
  EXPECT_EQ(read_inputs(op, {"a=-7"}).at(1).integer_at(0), -7);
  EXPECT_REFUSAL(read_inputs(op, {"a=300"}), "cannot hold '300'");
  EXPECT_REFUSAL(read_inputs(op, {"a=1.5"}), "cannot hold '1.5'");
  EXPECT_REFUSAL(read_inputs(op, {"y=1"}), "choose from x, a");
  EXPECT_REFUSAL(read_inputs(op, {zeros("x", ElementType::F64, {2})}), "astype('float16')");
  EXPECT_REFUSAL(read_inputs(op, {zeros("x", ElementType::F16, {2, 2})}), "has rank 1");
  EXPECT_REFUSAL(read_inputs(op, {"x=" + folder / "missing.npy"}), "missing.npy: cannot read");
}

TEST_F(Files, AJobFileListsShapesAndTypes) {
  folder.write("own.tw", "op own(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }");
  const std::string path = folder.write("jobs.toml",
                                        "\xef\xbb\xbf"
                                        R"(target = "host"
      budget = "2m"
      [[job]]
      op = "matmul"
      shape = ["m=1..8,k=4,n=4", {m = 2, k = 3, n = "4..5"}]
      type = ["T=f32", "T=bf16"]
      [[job]]
      op = "own.tw"
      shape = "n=3"
      budget = 5
      allow_atomics = true)");
  std::vector<std::string> jobs;
  for (const Job& job : read_job_file(path, {{"space", {"1"}}})) {
    jobs.push_back(fmt::format("{} {} {} {}", job.title(), *job.budget, job.level, job.problem.allow_atomics));
  }
  EXPECT_THAT(jobs, ElementsAre("matmul<T=f32> m=1..8,k=4,n=4 120 1 false", "matmul<T=f32> m=2,k=3,n=4..5 120 1 false",
                                "matmul<T=bf16> m=1..8,k=4,n=4 120 1 false",
                                "matmul<T=bf16> m=2,k=3,n=4..5 120 1 false", "own n=3 5 1 true"));
}

TEST_F(Files, AJobFilesMistakesHaveAPlace) {
  const auto read = [&](const std::string& text) { read_job_file(folder.write("jobs.toml", text), {}); };
  EXPECT_REFUSAL(read(""), "lists no job");
  EXPECT_REFUSAL(read("[[job]]\nop = matmul"), "jobs.toml:2:");
  EXPECT_REFUSAL(read("[[job]]\nop = 'matmul'\nshap = 'm=1'"), "jobs.toml:3:1: there is no setting 'shap'");
  EXPECT_REFUSAL(read("\n[[job]]\nop = 'matmul'\nshape = 'm=1'"), "jobs.toml:2:1: --shape gives no value for k, n");
  EXPECT_REFUSAL(read("[[job]]\nexhaustive = 'yes'"), "true or false");
  for (const char* line : {"budget = 'soon'", "space  = 3", "target = 'z80'", "shape  = 'm=x'", "type   = 'T'",
                           "method = 'sundial'", "op     = 'nothing'", "in     = 'x'"}) {
    EXPECT_REFUSAL(read(fmt::format("\n{}\n[[job]]\nop = 'matmul'", line)), "jobs.toml:2:10: ") << line;
    EXPECT_REFUSAL(read(fmt::format("[[job]]\n\n{}", line)), "jobs.toml:3:10: ") << line;
  }
  const auto read_with_a_bad_option = [&] { read_job_file(folder / "jobs.toml", {{"space", {"3"}}}); };
  EXPECT_THAT(read_with_a_bad_option, testing::ThrowsMessage<UserError>(testing::StartsWith("--space")));
  EXPECT_THROW(read("a = " + std::string(100000, '[')), UserError);
}

TEST(Work, CountsWhatMustMoveAndBeComputed) {
  EXPECT_THAT(work_at(load_operator("matmul"), {2, 3, 5}), testing::FieldsAre(2 * (6 + 15 + 10), 2 * 30));
  const ir::Operator gather = operator_from("op f(t: f32[v], at: i32[n]) -> (y: f32[n]) { y[i] = t[at[i]] }");
  EXPECT_THAT(work_at(gather, {1000, 10}), testing::FieldsAre(3 * 40, 0));
}

TEST(Work, LeavesOutWhatAMaskDiscards) {
  const auto share_under = [](const std::string& mask) {
    const ir::Operator op = operator_from(fmt::format(R"(op f(q: f16[s, d], k: f16[s, d]) -> (y: f16[s, d]) {{
        let z[i < s, j < s] = where({}, sum[c < d](q[i, c] * k[j, c]), -inf)
        let p[i < s, j < s] = exp(z[i, j] - max[r < s](z[i, r]))
        y[i, c] = sum[j < s](p[i, j] * k[j, c]) }})",
                                                      mask));
    return live_work_at(op, {4096, 128}).flops / work_at(op, {4096, 128}).flops;
  };
  EXPECT_NEAR(share_under("j <= i"), 0.5, 0.02);
  EXPECT_NEAR(share_under("j <= i and j > i - 1024"), 7.0 / 32, 0.02);
  EXPECT_EQ(share_under("q[i, 0] < k[j, 0]"), 1);
}

TEST(Work, TakesABoundThatVariesAtHalfItsRange) {
  const ir::Operator triangle = operator_from("op f(x: f32[n, n]) -> (y: f32[n]) { y[i] = sum[j < i](x[i, j]) }");
  EXPECT_NEAR(work_at(triangle, {1000}).flops, 500'000, 10'000);
  const ir::Operator paged = operator_from(R"(op f(x: f32[p, 16], table: i32[b, w], length: i32[b]) -> (y: f32[b]) {
      y[i] = sum[j < length[i]](x[table[i, j / 16], j % 16]) })");
  EXPECT_EQ(work_at(paged, {10'000, 4, 64}).flops, 4 * 64 * 16 / 2);
}

}  // namespace
}  // namespace tilewright::tuner
