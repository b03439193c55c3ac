// Tensors of more than 2^31 elements. Their types are narrow, to spare memory, and their results are sampled.
#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "compiler/reference/compare.h"
#include "runtime/launch/executable.h"
#include "runtime/plan/evaluate.h"
#include "tests/hard_cases/on_each_device.h"

namespace tilewright::test_support {
namespace {

using reference::HostTensor;

constexpr int64_t kRows = 66000;  // The last 6% of the elements lie past 2^31.
constexpr int64_t kColumns = 34816;
constexpr int64_t kMemoryNeeded = int64_t{10} << 30;

const std::map<std::string, std::vector<int64_t>> kSizes = {
    {"m", {kRows, 1}}, {"n", {kColumns}}, {"few", {16}}, {"one", {1}}, {"some", {300}}};

const std::vector<Case> kCases = {
    {"Pointwise", "op f(x: i8[m, n]) -> (y: bf16[m, n]) { y[i, j] = x[i, j] * 0.5 }", kSizes},
    {"Transpose", "op f(x: u8[m, n]) -> (y: u8[n, m]) { y[j, i] = x[i, j] }", kSizes},
    {"Rows", "op f(x: i8[m, n]) -> (y: i32[m]) { y[i] = sum[j < n](x[i, j]) }", kSizes},
    {"Columns", "op f(x: i8[m, n]) -> (y: i32[n]) { y[j] = sum[i < m](x[i, j]) }", kSizes},
    {"Gather", "op f(x: i8[m, n], at: i32[some]) -> (y: i8[some, n]) { y[i, j] = x[at[i], j] }", kSizes},
    {"ScatterFrom", "op f(x: i8[m, n], at: i32[m]) -> (y: f32[few, n]) { for i < m, j < n: y[at[i], j] += x[i, j] }",
     kSizes},
    // Into the last rows, which are the ones most sampled.
    {"ScatterInto",
     "op f(x: i8[some, n], at: i32[some]) -> (y: i8[m, n]) { for i < some, j < n: y[at[i], j] = x[i, j] }",
     kSizes,
     "",
     {},
     {{"at", [](int64_t position, double) { return kRows - 1.0 - position; }}}},
    {"Scan", "op f(x: u8[m, n]) -> (y: u8[m, n]) { for i < m, j < n: y[i, j] = max(y[i, j - 1], x[i, j] * j / n) }",
     kSizes},
    {"ProductWeights",
     "op f(x: f16[one, m], w: const i8[m, n]) -> (y: f32[one, n]) { y[i, j] = sum[r < m](x[i, r] * w[r, j]) }", kSizes},
    {"ProductResults",
     "op f(x: f16[m, few], w: f16[few, n]) -> (y: f16[m, n]) { y[i, j] = sum[r < few](x[i, r] * w[r, j]) }",
     kSizes,
     "",
     {"store=tma", "store=direct", "store=shared"}},
};

class LargeTensors : public OnEachDevice {
 protected:
  void SetUp() override {
    OnEachDevice::SetUp();
    if (IsSkipped()) return;
    if (bench.device->free_bytes() < kMemoryNeeded) GTEST_SKIP() << "it needs 10 GiB of free memory";
  }

  void place(const ir::Operator& op, reference::Arguments& arguments) {
    for (int i = 0; i < ir::parameter_count(op); ++i) {
      HostTensor& given = arguments.tensors[i];
      const auto layout = HostTensor::view(op.tensors[i].type, ir::shape_at(op, i, arguments.sizes), nullptr);
      void* data = given.data();
      if (on_gpu() || !data) data = buffers_.emplace_back(bench.device->allocate(layout.byte_count())).get();
      if (on_gpu() && given.is_present()) bench.device->upload(data, given.data(), given.byte_count());
      operands_.push_back(plan::Operand::tensor(data, layout.shape()));
    }
  }

  // Runs one configuration on a poisoned result, and gives the elements that `expected` samples.
  HostTensor run(const Space& space, const Config& config, const SizePoint& sizes,
                 const reference::ExpectedTensor& expected) {
    runtime::Device& device = *bench.device;
    const Compiled compiled = space.compile(config);
    const runtime::Executable executable(device, ir::signature_of(space.problem().op), compiled.plan, compiled.code);
    runtime::Call call{.sizes = sizes, .operands = operands_};
    EXPECT_EQ(executable.broken_precondition(call), nullptr);
    const runtime::Buffer workspace = device.allocate(executable.workspace_bytes(call));
    call.workspace = workspace.get();
    auto* result = static_cast<std::byte*>(operands_[expected.parameter].data);
    device.fill(result, 0xFF, HostTensor::view(expected.type, expected.shape, nullptr).byte_count(), nullptr);
    executable.launch(call);

    HostTensor gathered(expected.type, {std::ssize(expected.elements)});
    const int unit = unit_bytes(expected.type);
    for (int64_t i = 0; const reference::ExpectedElement& element : expected.elements) {
      device.download(gathered.data() + unit * i++, result + unit * element.position, unit);
    }
    return gathered;
  }

  void check(const Space& space, reference::Arguments arguments, const reference::ExpectedTensor& expected) {
    ir::check_sizes(space.problem().op, arguments.sizes);  // As the runtime does, which these launches bypass.
    place(space.problem().op, arguments);
    std::vector<Config> configs = configs_of(example(), space, setting("TILEWRIGHT_TEST_CONFIGS", 4));
    if (!on_gpu()) configs.resize(1);  // A CPU takes minutes over the slower ones.
    for (const Config& config : configs) {
      const auto comparison = reference::compare_gathered(expected, run(space, config, arguments.sizes, expected));
      EXPECT_TRUE(comparison.passed()) << config.text() << ": " << comparison.message;
      EXPECT_GT(comparison.compared, 0);
    }
  }

 private:
  std::vector<runtime::Buffer> buffers_;
  std::vector<plan::Operand> operands_;
};

TEST_P(LargeTensors, MatchTheReference) {
  const Space space(problem_of(example(), bench.target));
  const reference::Arguments arguments = arguments_of(example(), space.problem().op, 0);
  check(space, arguments, reference::expect(space.problem().op, arguments, {.max_elements = 300}).at(0));
}

INSTANTIATE_ON_EACH_DEVICE(LargeTensors, kCases);

// The reference would take minutes over every element, so the answer is planted.
using LargePositions = LargeTensors;

// An argmax over several indices counts as one index, so its positions end at that limit.
TEST_P(LargePositions, ComeFromAnArgmax) {
  constexpr int64_t kMostRows = plan::kMaxExtent / kColumns;
  constexpr int64_t kFirst = kMostRows * kColumns - 12345;
  const Space space(problem_of(example(), bench.target));
  EXPECT_THAT([&] { ir::check_sizes(space.problem().op, SizePoint{kMostRows + 1, kColumns}); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("the limit for one index")));

  HostTensor x(ElementType::I8, {kMostRows, kColumns});
  x.set_integer(12345, 6);
  x.set_integer(kFirst, 7);
  x.set_integer(x.element_count() - 1, 7);
  check(space, {{kMostRows, kColumns}, {x, {}}}, {1, "y", ElementType::I64, {}, {{.integer = kFirst}}});
}

INSTANTIATE_ON_EACH_DEVICE(
    LargePositions,
    std::vector<Case>({{"Everything", "op f(x: i8[m, n]) -> (y: i64[]) { y[] = argmax[i < m, j < n](x[i, j]) }",
                        kSizes}}));

}  // namespace
}  // namespace tilewright::test_support
