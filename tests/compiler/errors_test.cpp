// Every mistake that a source can hold: its cause, the text under the carets, and its cure.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <sstream>

#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using testing::HasSubstr;

struct Mistake {
  std::string text;
  std::string underlined;
  std::string cause;
  std::string cure;
};

std::string error_in(const std::string& text) {
  return user_error([&] { language::check_all({"test.tw", text}); });
}

std::string body(const std::string& statements) {
  return "op f(x: f32[m, n], g: i32[m], s: f32) -> (y: f32[m]) {\n" + statements + "\n}";
}
std::string value(const std::string& expression) { return body("y[i] = " + expression); }
std::string header(const std::string& parameters) { return "op f(" + parameters + ") -> (y: f32[]) { y[] = 1 }"; }

std::string repeated(const std::string& pattern, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(pattern), i);
  return text;
}

void expect_errors(const std::vector<Mistake>& mistakes) {
  for (const auto& [text, underlined, cause, cure] : mistakes) {
    std::istringstream message(error_in(text));
    SCOPED_TRACE(text.substr(0, 200) + "\n" + message.str());
    std::string first, line, carets, help;
    for (std::string* part : {&first, &line, &carets, &help}) std::getline(message, *part);
    EXPECT_THAT(first, testing::ContainsRegex("^test.tw:[0-9]+:[0-9]+: "));
    EXPECT_THAT(first, HasSubstr(cause));
    EXPECT_THAT(help, HasSubstr(cure));
    ASSERT_THAT(carets, HasSubstr("^"));
    EXPECT_EQ(line.substr(carets.find('^'), std::ranges::count(carets, '^')), underlined);
  }
}

TEST(SourceErrors, GiveThePlaceTheLineACaretAndTheCure) {
  EXPECT_EQ(error_in("# é\r\nop f(scale: f32[n]) -> (y: f32[n]) {\r\n\ty[i] = scael[i]\r\n}"),
            "test.tw:3:9: unknown tensor `scael`\n"
            "  \ty[i] = scael[i]\n"
            "  \t       ^^^^^\n"
            "  help: did you mean `scale`? declare it as a parameter, or in an earlier `let`");
  EXPECT_THAT(error_in("\xEF\xBB\xBFoops"), testing::StartsWith("test.tw:1:1: "));
}

TEST(SourceErrors, InTokens) {
  expect_errors({
      {value("s $ 2"), "$", "unexpected character `$`", "remove it"},
      {value("s \x01"), "?", "unexpected byte 0x01", "ASCII"},
      {value("u64(i)"), "u64", "unknown type `u64`", "below 2^63"},
      {header("x: f8[n]"), "f8", "unknown type `f8`", "f8e4m3"},
      {value("0xg"), "0xg", "not a number", "0x0f"},
      {value("0x10000000000000000"), "0x10000000000000000", "out of range", "16 hexadecimal digits"},
      {value("s ** 2"), "**", "there is no `**`", "pow(a, b)"},
      {value("s // half"), "//", "there is no `//`", "comments start with `#`"},
      {value("where(s > 0 && s < 1, 1, 2)"), "&&", "there is no `&&`", "`and`"},
      {value("0.5f"), "0.5f", "not a number", "no suffix"},
      {value("1.2.3"), "1.2.3", "not a number", "like 2"},
      {value("9223372036854775808"), "9223372036854775808", "out of range", "2^63"},
      {value("1e999"), "1e999", "out of range", "inf"},
  });
  EXPECT_THAT(error_in(value("s × 2")), HasSubstr("test.tw:2:10: unexpected byte 0xC3"));
  EXPECT_THAT(error_in("\xFF\xFEo"), HasSubstr("save it as UTF-8"));
}

TEST(SourceErrors, InSyntax) {
  expect_errors({
      {"", "", "expected `op`, but found the end of the file", "looks like"},
      {"def f(x)", "def", "expected `op`", "looks like"},
      {"op f<T>(", ">", "expected `=`", "<T = f16>"},
      {"op f(x f32)", "f32", "expected `:`", "x: f32[m, n]"},
      {"op f(for: f32)", "for", "found the keyword `for`", "x: f32[m, n]"},
      {"op f(x: f32[m n])", "n", "expected `,` or `]`", "commas"},
      {"op f(x: inout f32[n]) { x[i] = 1", "", "expected a statement", "`}`"},
      {value("(s + 1"), "}", "expected `)`", "close"},
      {value("s + * 2"), "*", "expected a value", "a number"},
      {value("where(0 < s < 1, 1, 2)"), "<", "do not chain", "and"},
      {value("sum[j](x[i, j])"), "sum[j]", "need bounds", "sum[j < n]"},
      {value("sum[j < n] x[i, j]"), "x", "expected `(`", "sum[j < n]"},
      {value("x[i][0]"), "[", "one bracket", "x[i, j]"},
      {body("let t[i] = s"), "]", "expected `<`", "i < m"},
      {body("for i < m y[i] = s"), "y", "expected `:`", "for i < n:"},
      {value("s") + value("s"), "f", "already an operator `f`", "rename"},
  });
}

TEST(SourceErrors, InParameters) {
  expect_errors({
      {header("x: f61[n]"), "f61", "unknown type `f61`", "f16, bf16"},
      {"op f<f32 = f16>() {}", "f32", "already a type", "own name"},
      {header("x: f32[n], x: f32[n]"), "x", "already declared", "own name"},
      {header("x: f32[n], n: i64"), "n", "already a size", "own"},
      {header("n: i64, x: f32[n]"), "n", "integers and sizes", "size name"},
      {header("x: f32[n * 0.5]"), "n * 0.5", "integers and sizes", "size name"},
      {header("x: i32[2], z: f32[x[0]]"), "x[0]", "integers and sizes", "size name"},
      {header("x: f32[1 - 2]"), "1 - 2", "between 0 and", "correct"},
      {header("s: inout f32"), "inout", "only an input tensor", "rank 0"},
      {header("s: i4"), "i4", "needs an axis", "i8"},
      {"op f() -> (y: const f32[n]) {}", "const", "only an input tensor", "remove"},
      {"op f() -> (y: f32) {}", "f32", "must be a tensor", "y: f32[]"},
      {body(""), "y", "no statement defines the output `y`", "define it"},
      {"op f(x: f32[n]) { let t[i < n] = x[i] }", "f", "has no result", "inout"},
  });
}

TEST(SourceErrors, InExpressions) {
  expect_errors({
      {value("x[i, j]"), "j", "unknown name `j`", "sum[j < n]"},
      {value("sum[j < n](s) + j"), "j", "unknown name `j`", "reduction"},
      {value("x[i]"), "x[i]", "has rank 2, but is given 1 index", "x[i, j]"},
      {value("x"), "x", "has rank 2, but is given 0 indices", "x[i, j]"},
      {value("s[i]"), "s", "is a scalar, not a tensor", "without brackets"},
      {value("x[i, s]"), "s", "an index must be an integer, but this is a float", "i64("},
      {value("sum[j < s](s)"), "s", "a bound must be an integer", "i64("},
      {value("where(g[i], 1, 2)"), "g[i]", "must be a boolean, but this is an integer", "!= 0"},
      {value("sigmod(s)"), "sigmod", "unknown function", "did you mean `sigmoid`?"},
      {value("x(i, 0)"), "x", "unknown function", "square brackets"},
      {value("sum(s)"), "sum", "unknown function", "sum[j < n]"},
      {value("max(s)"), "max(s)", "takes 2 arguments, not 1", "max[j < n]"},
      {value("exp(s, s)"), "exp(s, s)", "takes 1 argument, not 2", "exp(a)"},
      {value("mean[j < n](s)"), "mean", "unknown reduction", "sum, prod"},
      {value("sum[i < n](s)"), "i", "already an index", "own"},
      {value("sum[n < m](s)"), "n", "already a size", "own"},
      {value("argmax[j < 0](s)"), "0", "over nothing", "at least one"},
      {value("argmin[a < n, b < a](s)"), "a", "must span a box", "where"},
      {value("s ^ 2"), "s", "`^` takes integers, but this is a float", "pow(a, b)"},
      {value("i >> 0.5"), "0.5", "`>>` takes integers", "i64("},
      {value("~(i < 2)"), "(i < 2)", "but this is a boolean", "`not`"},
      {value("random(s, i)"), "s", "a seed must be an integer", "i64("},
      {value("sum[j < n](s, 1)"), "1", "takes no place", "remove"},
      {value("max[j < n](x[i, j], j)"), "j", "its own reduction's index", "outer index"},
      {value("max[j < n](x[i, j], s)"), "s", "a place must be an integer", "i64("},
      {value("y[i - 1]"), "y[i - 1]", "read before a statement defines it", "for i < n"},
  });
}

TEST(SourceErrors, InStatements) {
  expect_errors({
      {body("x[i, j] = s"), "x", "is an input", "inout"},
      {body("z[i] = s"), "z", "unknown tensor `z`", "let"},
      {body("y[i, j] = s"), "y[i, j]", "has rank 1", "y[i]"},
      {body("y[g[0]] += s"), "g[0]", "must be a new name", "for i < n"},
      {body("let t[i < m, j < i] = s"), "i", "integers and sizes", "size name"},
      {body("let x[i < m] = s"), "x", "already declared", "own name"},
      {body("let t[i < m] = 0 for i < m: t[g[i]] += s"), "s", "holds i64, but this is a float", "0.0"},
      {body("let t[i < m] = true t[i] = g[i]"), "g[i]", "holds bool, but this is an integer", "bool("},
      {body("let t[i < m] = true t[i] += true"), "t[i]", "cannot be added", " or "},
      {body("for i < i64(y[0]): y[i] = s"), "i64(y[0])", "which the loop changes", "let"},
  });
}

TEST(SourceErrors, InFunctions) {
  expect_errors({
      {"fn f(x: f32) = x", ":", "have no types", "fn silu(x)"},
      {"fn f(x) = x + n", "n", "unknown name `n`", "only its parameters"},
      {"fn f(x, x) = x", "x", "already a parameter", "own"},
      {"fn exp(x) = x", "exp", "already a function of the language", "another name"},
      {"fn a(x) = b(x) fn b(x) = a(x)", "a", "cycle: a -> b -> a", "no recursion"},
      {"fn f(x) = x " + value("s"), "f", "already an operator", "rename"},
      {"fn h(a, b) = a " + value("h(s)"), "h(s)", "takes 2 arguments, not 1", "h(a, b)"},
      {"fn h(a) = a " + value("h(a = s)"), "a = s", "only an operator", "in order"},
      {"fn half(a) = a " + value("hlaf(s)"), "hlaf", "unknown function", "`fn`"},
      {body("fn h(a) = a"), "fn", "inside an operator", "top of the file"},
      {"op f<G = 1.5>() {}", "1.5", "a type or an integer", "G = 128"},
      {"op f<G = 1, G = f32>() {}", "G", "already a constant", "own name"},
      {"import layers", "layers", "a file's name", "layers.tw"},
      {"import 'a.tw'", "'", "there is no", "double quotes"},
      {"import \"a.tw\n", "\"a.tw", "no closing quote", "same line"},
  });
}

TEST(SourceErrors, InCalls) {
  const auto calling = [](const std::string& statements) {
    return "op add<G = 2>(t: inout f32[n], u: inout f32[n]) { t[i] += u[i] * G }\n"
           "op scale(v: f32[n], by: i32) -> (w: f32[n]) { w[i] = v[i] * by }\n" +
           body("let t[i < m] = s " + statements);
  };
  expect_errors({
      {calling("y = scale(t)"), "scale(t)", "takes 2 arguments, not 1", "scale(v, by)"},
      {calling("y = scale(x, 1)"), "x", "`v` of `scale` has rank 1, but this has rank 2", "let"},
      {calling("y = scale(g, 1)"), "g", "holds f32 here, but this holds i32", "f32(g["},
      {calling("y = scale(t, s)"), "s", "`by` of `scale` holds i32, but this is a float", "i32("},
      {calling("y = scale(t[0], 1)"), "t[0]", "a whole tensor", "let"},
      {calling("y = scale(y, 1)"), "y", "read before", "define it"},
      {calling("y = scale(t, 1, m = 1)"), "m", "no size, type parameter or constant `m`", "one of n"},
      {calling("y = scale(by = 1, t)"), "t", "follows a named one", "last"},
      {calling("y[i] = scale(t, 1)"), "scale", "is an operator", "let t = scale("},
      {calling("scale(t, 1)"), "scale(t, 1)", "gives 1 result, not 0", "let w = scale("},
      {calling("let a = add(t, t)"), "add(t, t)", "gives 0 results, not 1", "by itself"},
      {calling("add(t, t)"), "t", "two `inout`", "copy"},
      {calling("add(t, x)"), "x", "is an input", "inout"},
      {calling("add(t, t, G = n)"), "n", "known before the sizes", "integer"},
      {calling("let a, b = exp(s)"), "exp(s)", "several results", "one for each"},
      {calling("let a = rms_nrom(x, t, s)"), "rms_nrom", "unknown function", "did you mean `rms_norm`?"},
      {calling("let a = rms_norm(x, t, s)"), "t",
       "axis 0 of `weight` of `rms_norm` has n elements here, but this has m", "one size"},
      {calling("let a = segment_sum(x, g)"), "segment_sum(x, g)", "do not fix the size `g`", "g = 4"},
      {calling("y = f(x, g, s)"), "f", "cycle: f -> f", "no recursion"},
      {"op exp(x: f32[n]) -> (y: f32[n]) { let t = exp(x) }", "exp", "the language's function", "rename"},
  });
  EXPECT_THAT(error_in("op g<T = i32>(a: T[n]) -> (b: T[n]) { b[i] = a[a[i]] }\n" + body("let t[i < m] = s y = g(t)")),
              testing::ContainsRegex("^test.tw:1:48: an index must(.|\n)*in the call of `g` at test.tw:3:22$"));
}

TEST(SourceErrors, RefuseLargeExpansionsQuickly) {
  const auto chain = [](const std::string& pattern, int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(pattern), i, i + 1);
    return text;
  };
  const std::string header = "(x: f32[n]) -> (y: f32[n]) ";
  const auto functions = [&](const std::string& body, int count) {
    return error_in(chain("fn g{0}(x) = " + body + "\n", count) + fmt::format("fn g{}(x) = x * x\n", count) +
                    value("g0(s)"));
  };
  const auto operators = [&](const std::string& body, int count) {
    return error_in(chain("op g{0}" + header + "{{ " + body + " }}\n", count) +
                    fmt::format("op g{}{}{{ y[i] = x[i] }}", count, header));
  };
  EXPECT_THAT(functions("g{1}(g{1}(x))", 30), HasSubstr("longer than the limit of 100000"));
  EXPECT_THAT(functions("g{1}(x)", 40), HasSubstr("nested deeper than the limit of 32"));
  EXPECT_THAT(functions("g{1}(x)" + repeated(" + 1", 400), 30), HasSubstr("deeper than the limit of 500"));
  EXPECT_THAT(error_in("fn first(a, b) = a\n" + chain("fn g{0}(x) = first(g{1}(x), g{1}(x))\n", 30) +
                       "fn g30(x) = x\n" + value("g0(s)")),
              HasSubstr("more operations than the limit of 1000000"));
  EXPECT_THAT(operators("y = g{1}(x)", 40), HasSubstr("nested deeper than the limit of 32"));
  EXPECT_THAT(operators("let t = g{1}(x) y = g{1}(t)", 30), HasSubstr("more statements than the limit of 16384"));
}

TEST(SourceErrors, StateEachLimit) {
  expect_errors({
      {value(repeated("(", 100'000)), "(", "limit of 100 levels", "let"},
      {value(repeated("-", 100'000)), "-", "limit of 100 levels", "let"},
      {value(repeated("g[", 100'000)), "g", "limit of 100 levels", "let"},
      {value(repeated("s + ", 100'000)), "+", "limit of 500 operations", "reduction"},
      {value(repeated("a", 200)), repeated("a", 100), "limit of 128 letters", "shorten"},
      {value("sum[" + repeated("r{} < 2, ", 40) + "](s)"), "r31", "limit of 32", "let"},
      {value("sum[j < 4000000000](s)"), "4000000000", "limit of 2130706432", "split"},
      {header("x: f32[1, 1, 1, 1, 1, 1, 1, 1, 9]"), "9", "rank is above the limit of 8", "merge"},
      {header("x: f32[4294967296 * 4294967296]"), "4294967296 * 4294967296", "limit of 2130706432", "split"},
      {header(repeated("x{}: f32, ", 16400)), "x16384", "parameters than the limit of 16384", "split"},
      {header(repeated("x{0}: f32[n{0}], ", 40)), "n32", "sizes than the limit of 32", "integers"},
      {"op f<" + repeated("T{} = f32, ", 70) + ">() {}", "T64", "type parameters than the limit of 64", "remove"},
      {body(repeated("y[i] = s\n", 16400)), "y[i]", "statements than the limit of 16384", "split"},
  });
  EXPECT_THAT(error_in(value(repeated("max[r{0} < n](r{0} + ", 30) + "s" + repeated(", 1)", 30))),
              HasSubstr("longer than the limit of 100000 operations"));
  EXPECT_THAT(error_in(std::string(17 << 20, ' ')), HasSubstr("limit of 16 MiB"));
}

}  // namespace
}  // namespace tilewright
