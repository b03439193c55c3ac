#include "compiler/load.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using testing::HasSubstr;

std::string refusal(const std::string& spec, const std::string& types = "") {
  return user_error([&] { load_operator(spec, parse_type_bindings(types)); });
}

TEST(Load, FindsEachBuiltinUnderItsOwnName) {
  EXPECT_THAT(builtin_names(), testing::IsSupersetOf({"matmul", "quant_matmul", "delay_line", "layer_norm"}));
  for (const std::string& name : builtin_names()) EXPECT_EQ(load_operator(name).name, name);
  EXPECT_THAT(refusal("matmull"), HasSubstr("did you mean `matmul`?"));
}

TEST(Load, BindsTypeParameters) {
  EXPECT_EQ(load_operator("matmul", parse_type_bindings(" T = bf16, ")).tensors[0].type, ElementType::BF16);
  EXPECT_THAT(refusal("matmul", "U=f32"), HasSubstr("no type parameter `U`"));
  EXPECT_THAT(refusal("delay_line", "T=f32"), HasSubstr("it has none"));
  EXPECT_THAT(refusal("matmul", "T=half"), HasSubstr("unknown type 'half'"));
  EXPECT_THAT(refusal("matmul", "bf16"), HasSubstr("like T=bf16"));
  EXPECT_THAT(refusal("matmul", "T=f16,T=f32"), HasSubstr("two types"));
}

TEST(Load, BindsConstants) {
  const OperatorSource source{{"test.tw", "op f<G = 4, T = f32>(x: T[n / G]) -> (y: T[n]) { y[i] = x[i / G] + G }"},
                              "f"};
  const auto load = [&](const std::string& types) { return load_operator(source, parse_type_bindings(types)); };
  EXPECT_EQ(result_of(load("G=2"), "y", {4}, {{"x", {10, 20}}}), (Values{12, 12, 22, 22}));
  EXPECT_EQ(load("").constant_arguments, (decltype(ir::Operator::constant_arguments){{"G", 4}}));
  EXPECT_THAT(user_error([&] { load("G=f32"); }), HasSubstr("is an integer constant"));
  EXPECT_THAT(user_error([&] { load("T=2"); }), HasSubstr("is a type"));
  EXPECT_THAT(user_error([&] { load("G=2.5"); }), HasSubstr("is no constant"));
}

class Imports : public testing::Test {
 protected:
  void SetUp() override {
    write("main.tw",
          "import \"lib/a.tw\" import \"lib/../b.tw\"\nop f(x: f32[1, n]) -> (y: f32[1, n]) {\n  y = g(x) }");
    write("lib/a.tw",
          "import \"../b.tw\"\n\n\n\nop g(x: f32[m, n]) -> (y: f32[m, n]) { let p = softmax(x) y[i, j] = h(p[i, j]) }");
    write("b.tw", "fn h(x) = 4 * x fn unused(x) = x");
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text;
  }
  std::string outline() const { return language::outline(find_operator(main).source, "f"); }

  const std::filesystem::path folder = testing::TempDir() + "imports " + std::to_string(getpid());
  const std::string main = folder / "main.tw";
};

TEST_F(Imports, TravelWithTheSource) {
  const std::string text = find_operator(main).source.text;
  std::filesystem::remove_all(folder);
  EXPECT_THAT(text, HasSubstr("op softmax"));
  const ir::Operator op = load_operator({{"", text}, "f"});
  EXPECT_EQ(result_of(op, "y", {2}, {{"x", {3, 3}}}), (Values{2, 2}));
  for (const ir::Statement& statement : op.statements) EXPECT_EQ(statement.value->line, 3);
  write("main.tw", text);
  EXPECT_EQ(find_operator(main).source.text, text);
}

TEST_F(Imports, ArePartOfTheOutlineWhereTheyAreCalled) {
  const std::string before = outline();
  write("b.tw", "# New.\nfn unused(x) = 2 * x fn h(x) = (4 * x)");
  EXPECT_EQ(outline(), before);
  write("b.tw", "fn h(x) = 5 * x");
  EXPECT_NE(outline(), before);
}

TEST_F(Imports, ReportMistakesInTheirOwnFile) {
  write("b.tw", "\nfn h(x) = x +");
  EXPECT_THAT(refusal(main), HasSubstr("/b.tw:2:14: expected a value"));
  write("b.tw", "\nfn h(x) = z");
  EXPECT_THAT(refusal(main), HasSubstr("/b.tw:2:11: unknown name"));
  write("b.tw", "import \"main.tw\"");
  EXPECT_THAT(refusal(main), testing::ContainsRegex("b.tw:1:8: .* cycle: .*main.tw -> .*a.tw -> .*b.tw -> .*main.tw"));
  write("b.tw", "import \"lib\"");
  EXPECT_THAT(refusal(main), HasSubstr("b.tw:1:8: there is no file"));
  write("b.tw", "fn h(x) = x fn g(x) = x");
  EXPECT_THAT(refusal(main), HasSubstr("b.tw' define `g`"));
  write("main.tw", "import \"lib/a.tw\" op f() -> (y: f32[]) { y[] = h(1) }");
  EXPECT_THAT(refusal(main), HasSubstr("b.tw' defines it; import that file here too"));
}

TEST(Load, FindsOperatorsInFiles) {
  const std::string folder = testing::TempDir() + "my ops: " + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  const std::string rest = "(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }\n";
  std::ofstream(folder + "/one.tw") << "op only" << rest;
  std::ofstream(folder + "/two.tw") << "op first" << rest << "op second" << rest;

  EXPECT_EQ(load_operator(folder + "/one.tw").name, "only");
  EXPECT_EQ(load_operator(folder + "/one.tw.grad").name, "only.grad");
  EXPECT_EQ(load_operator(folder + "/two.tw:second.grad").name, "second.grad");
  EXPECT_THAT(refusal(folder + "/two.tw"), HasSubstr("choose one of first, second"));
  EXPECT_THAT(refusal(folder + "/two.tw:secnod"), HasSubstr("did you mean `second`?"));
  EXPECT_THAT(refusal(folder + "/none.tw:first"), HasSubstr("No such file"));
  EXPECT_THAT(refusal(folder), HasSubstr("Is a directory"));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tilewright
