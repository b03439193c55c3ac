// What the commands do with a stored model. It is cut by hand, so that these tests do not follow the compiler's
// choices.
#include "compiler/ir/signature.h"
#include "runtime/store/database.h"
#include "tests/cli/shell.h"
#include "tuner/database/models.h"
#include "tuner/input/subject.h"

namespace tilewright::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const std::string kProduct = "product__0123456789abcdef";
const std::string kUnused = "unused__fedcba9876543210";

class StoredModelCommands : public Shell {
 protected:
  void tune_piece(const std::string& name, const std::string& database) {
    folder.write("piece.tw", "op " + name + "(a: f32[n], b: const f32[n]) -> (c: f32[n]) { c[i] = a[i] * b[i] }");
    succeed("tilewright tune piece.tw --shape n=1..4 --target host --space 0 --no-fallback --db " + database);
  }

  void store_model(const std::string& database) {
    folder.write("net.tw", R"(op net(x: f32[n], first_gain: const f32[n], second_gain: const f32[n]) -> (y: f32[n]) {
                                y[i] = x[i] * (first_gain[i] * second_gain[i]) })");
    const tuner::Subject subject{find_operator(folder / "net.tw")};
    const Problem problem{subject.load(), {{1, 4}}};
    const plan::Formula n = plan::Formula::leaf(plan::Formula::Kind::Size);
    const auto parameter = [](int index) { return plan::Value{plan::Value::Kind::Parameter, index}; };
    const plan::Value gain{plan::Value::Kind::Temporary, 0};
    tuner::Store store(folder / database);
    tuner::store_model(store, subject.source, problem,
                       {ir::signature_of(problem.op),
                        {{"gain", ElementType::F32, {n}, true}},
                        {{kProduct, {parameter(1), parameter(2), gain}, {n}, true},
                         {kProduct, {parameter(0), gain, parameter(3)}, {n}}}});
  }

  // Each holds 2, 3.
  void save_weights(const std::vector<std::string>& names, const std::string& type = "F32") {
    std::vector<std::string> items;
    std::string data;
    for (const std::string& name : names) {
      items.push_back(fmt::format(R"("{}": {{"dtype": "{}", "shape": [2], "data_offsets": [{}, {}]}})", name, type,
                                  data.size(), data.size() + 8));
      const float values[] = {2, 3};
      data.append(reinterpret_cast<const char*>(values), sizeof(values));
    }
    const std::string header = fmt::format("{{{}}}", fmt::join(items, ","));
    const uint64_t length = header.size();
    folder.write("w.safetensors", std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data);
  }

  static std::string run_from(const std::string& database) {
    return "tilewright run net --weights w.safetensors --in x=x.npy --out y=y.npy --db " + database;
  }
};

TEST_F(StoredModelCommands, RunItAndTimeItWithWeightsFromAFile) {
  tune_piece(kProduct, "t.db");
  store_model("t.db");
  save("x.npy", ElementType::F32, {2}, {1, 10});
  save_weights({"first.gain", "second.gain"});
  for (const char* how : {"", " --reference"}) {
    succeed(run_from("t.db") + how);
    EXPECT_THAT(load("y.npy"), ElementsAre(4, 90));
  }
  succeed(run_from("t.db") + " --in first_gain=x.npy");
  EXPECT_THAT(load("y.npy"), ElementsAre(2, 300));
  EXPECT_THAT(succeed("tilewright bench net --db t.db --weights w.safetensors --method graph,wall --format csv"),
              HasSubstr("net,n=2,wall,"));
  EXPECT_THAT(succeed("tilewright bench net --db t.db --format csv"), HasSubstr("net,n=4,graph,"));

  save_weights({"first.gain"});
  expect_mistake(run_from("t.db"), "has no tensor for second_gain");
  save_weights({"first.gain", "second.gain"}, "I32");
  expect_mistake(run_from("t.db"), "the weight first.gain is I32[2]");
}

TEST_F(StoredModelCommands, MergeExportAndListItWithItsPieces) {
  store_model("model.db");
  save("x.npy", ElementType::F32, {2}, {1, 10});
  save_weights({"first_gain", "second_gain"});
  expect_mistake(run_from("model.db"), "the piece " + kProduct + " is not tuned");

  tune_piece(kProduct, "pieces.db");
  tune_piece(kUnused, "pieces.db");
  succeed(R"(tilewright db merge model.db pieces.db model.db --db t.db
             tilewright db prune --db t.db
             tilewright db export --db t.db -o ship.db)");
  succeed(run_from("ship.db"));
  EXPECT_THAT(load("y.npy"), ElementsAre(4, 90));
  EXPECT_THAT(runtime::Database(folder / "t.db").operator_names(), ElementsAre("net"));
  for (const std::string listing :
       {"list net --db t.db", "best net --db t.db", "show net --db t.db", "best --db ship.db"}) {
    EXPECT_THAT(succeed("tilewright db " + listing),
                AllOf(HasSubstr("net "), HasSubstr(kProduct), Not(HasSubstr(kUnused))));
  }

  // Another text takes the name.
  folder.write("other.tw", "op net(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }");
  succeed("tilewright tune other.tw --shape n=2 --target host --space 0 --no-fallback --db t.db");
  EXPECT_THAT(succeed("tilewright db list net --db t.db"), HasSubstr("stale: operator changed"));
  expect_mistake("tilewright run net.tw --weights w.safetensors --in x=x.npy --out y=y.npy --db t.db", "stale");
  succeed("tilewright db export --db t.db -o ship.db");
  EXPECT_THAT(succeed("tilewright db best --db ship.db"), Not(HasSubstr(kProduct)));
  store_model("t.db");
  succeed(run_from("t.db"));
}

}  // namespace
}  // namespace tilewright::test
