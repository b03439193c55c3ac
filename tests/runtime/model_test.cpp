// Stored models, and weights that are bound by name.
#include <fstream>
#include <thread>

#include "runtime/model/slots.h"
#include "runtime/weights/names.h"
#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/formulas.h"
#include "tests/runtime/support/mock_driver.h"
#include "tests/runtime/support/stored_model.h"

namespace tilewright::test {
namespace {

using runtime::concat;
using testing::Each;
using testing::ElementsAre;

constexpr int kLayers = 5;

class StoredModel : public testing::Test {
 protected:
  StoredModel() {
    database_.add(stack_pieces());
    database_.add(model_tuning(stack_model(kLayers)));
  }

  tw::Operator open(const std::string& name = "stack") const { return tw::Database(database_.path()).open(name); }

  tw::Operator store(const plan::Model& model) {
    database_.add(model_tuning(model));
    return open(model.signature.name);
  }

  std::string write(const std::string& name, const std::string& bytes) const {
    const std::string path = std::filesystem::path(database_.path()).replace_filename(name);
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  static std::string file_of(const std::string& header, const std::string& data = "") {
    const uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
  }

  // The weights `first` to `end` of a StackCall of 4 rows.
  static std::string checkpoint(int first = 0, int end = kLayers, const std::string& more = "") {
    std::string header = more;
    std::string data;
    for (int i = first; i < end; ++i) {
      runtime::add_to_list(
          header, concat("\"model.layers.", i, R"(.w": {"dtype": "F32", "shape": [4], "data_offsets": [)", data.size(),
                         ", ", data.size() + 16, "]}"));
      const std::vector<float> values(4, static_cast<float>(i + 1));
      data.append(reinterpret_cast<const char*>(values.data()), 16);
    }
    return file_of("{" + header + "}   ", data);
  }

  tw::Operator bind_file(const std::string& bytes) const {
    return open().bind(tw::Weights(write("model.safetensors", bytes)));
  }

  ScratchDatabase database_;
};

TEST_F(StoredModel, RunsAsAnOperatorAtAnySizeInItsRange) {
  EXPECT_THAT(tw::Database(database_.path()).operators(), ElementsAre("stack"));
  const tw::Operator op = open();
  for (const auto& [n, m] : {std::pair{7, 100}, {4096, 1}, {7, 100}, {3, 0}}) {
    StackCall call(kLayers, n, m);
    op.launch(call.all_arguments());
    EXPECT_TRUE(call.is_right()) << n;
    EXPECT_EQ(call.total, call.y);
    EXPECT_EQ(op.select(call.all_arguments()).launches, m > 0 ? 11 : 7);
  }
  EXPECT_FAILURE(op.launch(StackCall(kLayers, 4097, 1).all_arguments()), TW_NOT_TUNED, "stack is not tuned for n=4097");
}

TEST_F(StoredModel, ThousandsOfWeightsAndCallsShareASmallWorkspace) {
  const tw::Operator op = store(stack_model(3000, "deep"));
  StackCall call(3000, 64, 64);
  op.launch(call.all_arguments());
  EXPECT_TRUE(call.is_right());

  const tw::Operator bound = op.bind(call.weight_set());
  ASSERT_EQ(bound.signature().parameter_count, 6);
  // Two sums by turns, the scaled tensor, and what its piece needs.
  alignas(256) std::byte workspace[4 * 256];
  EXPECT_EQ(bound.select(call.open_arguments()).workspace_bytes, sizeof(workspace));
  tw::CallOptions options;
  options.workspace = workspace;
  options.workspace_bytes = sizeof(workspace);
  call.x[5] = call.factor = 0.5;
  bound.launch(call.open_arguments(), nullptr, options);
  EXPECT_TRUE(call.is_right());
  options.workspace_bytes -= 1;
  EXPECT_FAILURE(bound.launch(call.open_arguments(), nullptr, options), TW_INVALID_ARGUMENT,
                 "a workspace of 1024 bytes");
}

TEST(Slots, AreSharedOnlyByLivesThatDoNotMeet) {
  const runtime::Lifetime lives[] = {{0, 1, 8}, {1, 2, 64}, {2, 3, 8}, {}, {3, 9, 64}, {0, 0, 1}, {0, 9, 1}};
  EXPECT_THAT(runtime::assign_slots(lives), ElementsAre(1, 0, 1, -1, 0, 0, 2));
}

TEST_F(StoredModel, BindingLeavesTheOtherArgumentsAndPreparesOnce) {
  StackCall call(kLayers, 8, 3);
  const tw::Operator bound = open().bind(call.weight_set());
  EXPECT_STREQ(bound.signature().parameters[4].name, "y");
  EXPECT_EQ(bound.select(call.open_arguments()).launches, 9);
  call.weights[0].assign(8, 1000);
  bound.launch(call.open_arguments());
  EXPECT_TRUE(call.is_right());

  const DLTensor absent = tw::kLeftOut;
  const std::vector<tw_shape> shapes = bound.infer({absent, call.view(call.z), absent, absent, absent, absent});
  EXPECT_EQ(shapes[4].extents[0], 8);
  EXPECT_EQ(shapes[5].extents[0], 3);
  EXPECT_FAILURE(bound.launch(StackCall(kLayers, 9, 3).open_arguments()), TW_INVALID_ARGUMENT, "has the shape [8]");
  EXPECT_FAILURE(bound.launch(call.all_arguments()), TW_INVALID_ARGUMENT, "takes 6 arguments");
  EXPECT_FAILURE((void)bound.bind(call.weight_set()), TW_INVALID_ARGUMENT, "is bound already");
  std::vector<DLTensor> overlapping = call.open_arguments();
  overlapping[4] = call.view(call.weights[3]);
  EXPECT_FAILURE(bound.launch(overlapping), TW_INVALID_ARGUMENT, "y is written, and overlaps layers_3_w");
}

TEST_F(StoredModel, PiecesTakeSlicesOfStackedTensors) {
  using plan::Role;
  const plan::Formula n = plan::size(0);
  const plan::Value w{plan::Value::Kind::Parameter, 0};
  const plan::Value y{plan::Value::Kind::Parameter, 1};
  const plan::Value first{plan::Value::Kind::Temporary, 0};
  const plan::Value second{plan::Value::Kind::Temporary, 1};
  const tw::Operator op = store({{"stacked",
                                  {"n", "m"},
                                  {{"w", Role::Const, ElementType::F32, {plan::size(1), n}},
                                   {"y", Role::Output, ElementType::F32, {plan::number(2), n}}}},
                                 {{"first", ElementType::F32, {n}, true}, {"second", ElementType::F32, {n}, true}},
                                 {{kAddPiece, {w, w, first}, {n}, true, {}, {0, 1, -1}},
                                  {kAddPiece, {w, w, second}, {n}, true, {}, {2, 1, -1}},
                                  {kAddPiece, {first, w, y}, {n}, false, {}, {-1, 0, 1}},
                                  {kAddPiece, {y, second, y}, {n}, false, {}, {1, -1, 0}}}});
  const float stacked[] = {1, 2, 10, 20, 100, 200};
  const tw::Weights weights;
  weights.add("w", tw::Tensor(stacked, {3, 2}));
  for (const tw::Operator& bound : {op.bind(weights), op.bind(weights)}) {
    float result[4] = {};
    bound.launch({tw::Tensor(result, {2, 2})});
    EXPECT_THAT(result, ElementsAre(122, 244, 12, 24));
  }
  weights.add("w", tw::Tensor(stacked, {2, 2}));
  EXPECT_FAILURE((void)op.bind(weights), TW_INVALID_ARGUMENT, "w has 2 slices, and no slice 2");
}

TEST_F(StoredModel, AnOrdinaryOperatorBindsToo) {
  Tuning single = stack_pieces()[0];
  single.signature.name = "add";
  database_.add(single);
  StackCall call(3, 4, 1);
  const tw::Weights weights;
  weights.add("b", call.view(call.weights[2]));
  open("add").bind(weights).launch({call.view(call.x), call.view(call.y)});
  EXPECT_THAT(call.y, ElementsAre(4, 5, 6, 7));
}

TEST_F(StoredModel, APiecesFallbackIsCountedUnderTheModelsNames) {
  StackCall call(kLayers, 4, 1);
  const tw::Operator bound = open().bind(call.weight_set());
  bound.launch(call.open_arguments());
  EXPECT_EQ(bound.fallbacks().any_layout_calls, 0);
  int64_t stride = 0;
  std::vector<DLTensor> arguments = call.open_arguments();
  arguments[0].strides = &stride;
  bound.launch(arguments);
  EXPECT_THAT(call.y, Each(18));
  EXPECT_EQ(bound.fallbacks().any_layout_calls, 1);
  EXPECT_STREQ(bound.fallbacks().unmet, "x is dense (stack, line 4)");
}

TEST_F(StoredModel, ThreadsShareABoundModel) {
  StackCall owner(kLayers, 16, 1);
  const tw::Operator bound = open().bind(owner.weight_set());
  std::vector<std::jthread> threads;
  for (int m = 1; m <= 4; ++m) {
    threads.emplace_back([&bound, m] {
      StackCall call(kLayers, 16, int64_t{100} * m);
      for (int round = 0; round < 20; ++round) bound.launch(call.open_arguments());
      EXPECT_TRUE(call.is_right());
    });
  }
}

TEST_F(StoredModel, APieceThatIsNotTunedIsNamedBeforeAnythingRuns) {
  plan::Model model = stack_model(kLayers, "other");
  model.calls.back().piece = "absent__0123456789abcdef";
  StackCall call(kLayers, 4, 4);
  EXPECT_FAILURE(store(model).launch(call.all_arguments()), TW_NOT_TUNED,
                 "the piece absent__0123456789abcdef is not tuned");
  EXPECT_FAILURE((void)open("other").bind(call.weight_set()), TW_NOT_TUNED, "absent__0123456789abcdef");
  EXPECT_THAT(call.total, Each(0));
}

TEST_F(StoredModel, AnInvalidModelNeverRuns) {
  StackCall call(kLayers, 4, 4);
  const auto expect_refusal = [&](const char* words, const std::function<void(plan::Model&)>& spoil) {
    plan::Model model = stack_model(kLayers);
    spoil(model);
    EXPECT_FAILURE(store(model).launch(call.all_arguments()), TW_DAMAGED, words);
  };
  expect_refusal("does not exist", [](plan::Model& model) { model.calls[3].arguments[2].index = 99; });
  expect_refusal("wrong number", [](plan::Model& model) { model.calls[3].arguments.pop_back(); });
  expect_refusal("wrong type", [](plan::Model& model) { model.temporaries[3].type = ElementType::F16; });
  expect_refusal("wrong shape", [](plan::Model& model) { model.temporaries[3].shape[0] = plan::number(3); });
  expect_refusal("more than weights", [](plan::Model& model) { model.calls[0].arguments[0].index = 0; });
  expect_refusal("may only be read", [](plan::Model& model) { model.calls[6].arguments[2].index = 5; });
  expect_refusal("no piece", [](plan::Model& model) { model.calls[0].piece = "stack"; });
  EXPECT_THAT(call.total, Each(0));
}

TEST_F(StoredModel, BindsAFileItsShardsOrItsFolder) {
  write("a.safetensors", checkpoint(0, 2));
  write("b.safetensors", checkpoint(2, kLayers));
  std::string map;
  for (int i = 0; i < kLayers; ++i) {
    runtime::add_to_list(map, concat("\"model.layers.", i, ".w\": \"", i < 2 ? "a" : "b", ".safetensors\""));
  }
  const std::string index = write("model.safetensors.index.json", "\xEF\xBB\xBF{\"weight_map\": {" + map + "}}\r\n");
  const std::string folder = std::filesystem::path(index).parent_path();
  for (const std::string& path : {write("one.safetensors", checkpoint()), index, folder}) {
    StackCall call(kLayers, 4, 2);
    open().bind(tw::Weights(path)).launch(call.open_arguments());
    EXPECT_TRUE(call.is_right()) << path;
  }
  write("b.safetensors", checkpoint(3, kLayers));
  EXPECT_FAILURE(tw::Weights{index}, TW_DAMAGED, "puts model.layers.2.w in b.safetensors, which lacks it");
  std::filesystem::remove(folder + "/b.safetensors");
  EXPECT_FAILURE(tw::Weights{index}, TW_NOT_FOUND, "it holds model.layers.2.w");
  EXPECT_FAILURE(tw::Weights(write("i.json", R"({"weight_map": {"w": "../x"}})")), TW_DAMAGED, "within its folder");
  EXPECT_FAILURE(tw::Weights(write("i.json", R"({"hidden_size": 4})")), TW_DAMAGED, "weight_map");
}

TEST_F(StoredModel, TiedWeightsBindByEitherName) {
  StackCall call(kLayers, 4, 1);
  bind_file(checkpoint(0, 4, R"("__metadata__": {"format": "pt", "model.layers.4.w": "model.layers.0.w"})"))
      .launch(call.open_arguments());
  EXPECT_EQ(call.y[0], 1 + 5 + 3 + 4 + 1);
}

TEST(WeightNames, MatchOnlyWhereThatIsUnambiguous) {
  const auto match = [](const std::vector<std::string>& parameters, const std::vector<std::string>& names) {
    std::vector<runtime::WantedName> wanted(parameters.size());
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = {parameters[i], parameters[i] != "x"};
    return runtime::match_names(wanted, names);
  };
  EXPECT_THAT(match({"net_a_w", "net_b_w", "x"}, {"a.w", "b.w"}), ElementsAre("a.w", "b.w", ""));
  EXPECT_THAT(match({"a_w", "b_w", "x"}, {"net.a.w", "net.b.w", "net.x"}), ElementsAre("net.a.w", "net.b.w", ""));
  EXPECT_THAT(match({"a_w", "h_0_norm_w"}, {"a.w", "norm.w"}), ElementsAre("a.w", ""));
  EXPECT_THAT(match({"w"}, {"h.0.w", "h.1.w"}), ElementsAre(""));
  EXPECT_THAT(match({"a_b_c"}, {"a.b_c", "a_b_c"}), ElementsAre("a_b_c"));
  EXPECT_FAILURE(match({"a_b_c"}, {"a.b_c", "a_b.c"}), TW_INVALID_ARGUMENT, "could be the weight a.b_c or a_b.c");
  EXPECT_FAILURE(match({"head_w", "head_b", "w"}, {"w", "b"}), TW_INVALID_ARGUMENT,
                 "could be the parameter head_w or w");
}

TEST_F(StoredModel, AWeightThatIsWrongIsNamed) {
  const auto with_last = [](const std::string& description) {
    return checkpoint(0, 4, "\"model.layers.4.w\": {" + description + "}");
  };
  EXPECT_FAILURE(bind_file(checkpoint(0, 3)), TW_NOT_FOUND, "no weight is given for layers_3_w, layers_4_w");
  EXPECT_FAILURE(bind_file(with_last(R"("dtype": "F32", "shape": [3], "data_offsets": [0, 12])")), TW_INVALID_ARGUMENT,
                 "model.layers.4.w (layers_4_w) has the shape [3]");
  EXPECT_FAILURE(bind_file(with_last(R"("dtype": "BF16", "shape": [4], "data_offsets": [0, 8])")), TW_INVALID_ARGUMENT,
                 "model.layers.4.w (layers_4_w) has the type BF16, not f32");
  EXPECT_FAILURE(bind_file(with_last(R"("dtype": "C64", "shape": [4], "data_offsets": [0, 32])")), TW_INVALID_ARGUMENT,
                 "has the type C64");
  const std::string whole = checkpoint();
  EXPECT_FAILURE(bind_file(whole.substr(0, whole.size() - 1)), TW_DAMAGED, "truncated: model.layers.4.w");
  const tw::Weights listed(write("model.safetensors", whole));
  write("model.safetensors", whole.substr(0, whole.size() - 1));
  EXPECT_FAILURE((void)open().bind(listed), TW_DAMAGED, "truncated within model.layers.4.w");
  EXPECT_FAILURE(listed.add("w", tw::Tensor(whole.data(), {1}, tw::gpu(0))), TW_INVALID_ARGUMENT, "w is on GPU 0");
}

TEST_F(StoredModel, AHostileHeaderIsRefused) {
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return file_of(R"({"w": {"dtype": "F32", "shape": )" + shape + ", \"data_offsets\": " + offsets + "}}", "12345678");
  };
  for (const std::string& bytes : {std::string(),
                                   std::string(8, '\xff'),
                                   std::string("version https://git-lfs.github.com/spec/v1"),
                                   file_of(""),
                                   file_of("[]"),
                                   file_of("{"),
                                   file_of(std::string("{}\0{", 4)),
                                   file_of(std::string(100'000, '[')),
                                   file_of(R"({"w": 1})"),
                                   file_of(R"({"w": {}})"),
                                   checkpoint().substr(0, 40),
                                   tensor("[3]", "[0, 8]"),
                                   tensor("[-2, -1]", "[0, 8]"),
                                   tensor("[2.0]", "[0, 8]"),
                                   tensor("\"[2]\"", "[0, 8]"),
                                   tensor("[2]", "[8, 0]"),
                                   tensor("[2]", "[-8, 0]"),
                                   tensor("[2]", "[0, 8, 8]"),
                                   tensor("[4611686018427387906]", "[0, 8]"),
                                   tensor("[2]", "[9223372036854775799, 9223372036854775807]"),
                                   tensor("[2]", "[0, 18446744073709551624]")}) {
    EXPECT_FAILURE(tw::Weights(write("bad.safetensors", bytes)), TW_DAMAGED, "bad.safetensors is")
        << bytes.substr(0, 99);
  }
  EXPECT_NO_THROW(tw::Weights(write("good.safetensors", tensor("[2]", "[0, 8]"))));
  EXPECT_FAILURE(tw::Weights("/dev/null"), TW_INVALID_ARGUMENT, "is not a file");
}

// The mock's memory is the host's, so its kernels can do the work.
class ModelOnMockGpu : public StoredModel {
 protected:
  ModelOnMockGpu() {
    reset_mock_driver();
    database_.add(stack_pieces("Mock H100", "sm_90a"));
    database_.add({model_tuning(stack_model(kLayers), "sm_90a"), model_tuning(stack_model(4, "shallow"), "sm_90a")});
    mock_.on_launch = [this](const cuda::LaunchConfig& config, void** /*arguments*/) { blocks_ = config.grid[0]; };
    mock_.bind_kernel = [this](const std::string& entry, void** arguments) -> MockKernel {
      const auto pointer = [&](int i) { return *static_cast<float**>(arguments[i]); };
      for (size_t i = 0; i < blocks_; ++i) {
        pointer(3)[i] =
            entry == "add" ? pointer(0)[i] + pointer(2)[i] : pointer(0)[i] * *static_cast<float*>(arguments[2]);
      }
      if (entry == "add") prefetches_.push_back(*static_cast<int32_t*>(arguments[4]));
      return nullptr;
    };
  }

  ~ModelOnMockGpu() override { EXPECT_EQ(mock_.live_resources, 0); }

  MockDriver& mock_ = mock_driver();
  size_t blocks_ = 0;
  std::vector<int> prefetches_;
};

TEST_F(ModelOnMockGpu, OnlyWhatNoLaunchWritesIsPrefetched) {
  StackCall call(kLayers, 4, 1, tw::gpu(0));
  const tw::Operator op = open();
  op.launch(call.all_arguments());
  EXPECT_THAT(std::exchange(prefetches_, {}), Each(0));
  tw::CallOptions options;
  options.flags = TW_PREFETCH_CONST;
  op.launch(call.all_arguments(), nullptr, options);
  EXPECT_THAT(std::exchange(prefetches_, {}), ElementsAre(1, 1, 0, 1, 1, 0, 1));
  op.bind(call.weight_set()).launch(call.open_arguments());
  EXPECT_THAT(prefetches_, ElementsAre(0, 0, 1, 1, 1, 0, 1));
  EXPECT_TRUE(call.is_right());
}

TEST_F(ModelOnMockGpu, EntryPointsShareWeightsPreparationsAndACache) {
  const tw::Weights weights(write("model.safetensors", checkpoint()), tw::gpu(0));
  weights.add_zeros("total", {tw::dtype_of<float>(), 1, {4}});
  const tw::Operator first = open().bind(weights);
  const std::map<std::string, int> before = mock_.calls_by_name;
  const tw::Operator second = open("shallow").bind(weights);
  EXPECT_EQ(mock_.calls_by_name["cuMemcpyHtoD_v2"], before.at("cuMemcpyHtoD_v2"));
  EXPECT_EQ(mock_.calls_by_name["cuLaunchKernelEx"], before.at("cuLaunchKernelEx"));

  const float* total = nullptr;
  mock_.on_launch = [&](const cuda::LaunchConfig& config, void** arguments) {
    blocks_ = config.grid[0];
    if (blocks_ == 4) total = *static_cast<float**>(arguments[3]);
  };
  StackCall call(kLayers, 4, 1, tw::gpu(0));
  std::vector<DLTensor> arguments = call.open_arguments();
  arguments.erase(arguments.begin() + 3);
  first.launch(arguments);
  EXPECT_TRUE(call.is_right());
  second.launch(arguments);
  EXPECT_EQ(total[0], 18 + 13);

  plan::Model reader = stack_model(kLayers, "reader");
  reader.signature.parameters[3].name = "sum";
  reader.signature.parameters[8].name = "total";
  database_.add(model_tuning(reader, "sm_90a"));
  EXPECT_FAILURE((void)open("reader").bind(weights), TW_INVALID_ARGUMENT, "total would be bound as `const`");
}

TEST_F(ModelOnMockGpu, APreparedCallOnlyLaunchesAndMayBeCaptured) {
  StackCall call(kLayers, 4, 1, tw::gpu(0));
  const tw::Operator bound = open().bind(call.weight_set());
  void* const stream = &call;
  bound.prepare(call.open_arguments(), stream);
  mock_.calls_by_name.clear();
  bound.launch(call.open_arguments(), stream);
  EXPECT_EQ(mock_.calls_by_name["cuLaunchKernelEx"], 9);
  mock_.capturing = {stream};
  bound.launch(call.open_arguments(), stream);
  EXPECT_EQ(mock_.calls_by_name["cuMemAllocAsync"], 1);
  for (const char* name : {"cuModuleLoadData", "cuMemAlloc_v2", "cuCtxSynchronize", "cuStreamSynchronize"}) {
    EXPECT_EQ(mock_.calls_by_name[name], 0) << name;
  }
  EXPECT_TRUE(call.is_right());
  EXPECT_FAILURE(open().launch(StackCall(kLayers, 4, 1, tw::gpu(1)).all_arguments()), TW_NOT_TUNED,
                 "not tuned on Mock A100");
}

TEST_F(ModelOnMockGpu, AnyFailureOfTheDriverLeaksNothing) {
  const std::string path = write("model.safetensors", checkpoint());
  StackCall call(kLayers, 4, 1, tw::gpu(0));
  const auto work = [&](const tw::Operator& op) {
    op.bind(tw::Weights(path, tw::gpu(0))).launch(call.open_arguments());
  };
  const tw::Operator op = open();
  work(op);
  mock_.calls = 0;
  work(op);
  const int total = mock_.calls;
  int refusals = 0;
  for (int failing = 1; failing <= total; ++failing) {
    mock_.calls = 0;
    mock_.failing_call = failing;
    try {
      work(op);  // It goes on where freeing fails.
    } catch (const tw::Error& error) {
      refusals += error.status() == TW_DEVICE_FAILED;
    }
    mock_.failing_call = 0;
    call.y[0] = 0;
    work(op);
    ASSERT_TRUE(call.is_right()) << failing;
  }
  EXPECT_GT(refusals, total / 2);
}

}  // namespace
}  // namespace tilewright::test
