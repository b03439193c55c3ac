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
