#include "compiler/ir/spelling.h"

namespace tilewright::ir {
namespace {

// clang-format off
constexpr Spelling kSpellings[] = {
    {Op::Or, Form::Infix, "or", 2, 1},            {Op::And, Form::Infix, "and", 2, 2},
    {Op::Not, Form::Prefix, "not ", 1, 3},        {Op::Neg, Form::Prefix, "-", 1, 7},
    {Op::Less, Form::Infix, "<", 2, 4},           {Op::LessEqual, Form::Infix, "<=", 2, 4},
    {Op::Equal, Form::Infix, "==", 2, 4},         {Op::NotEqual, Form::Infix, "!=", 2, 4},
    {Op::Add, Form::Infix, "+", 2, 5},            {Op::Sub, Form::Infix, "-", 2, 5},
    {Op::Mul, Form::Infix, "*", 2, 6},            {Op::Div, Form::Infix, "/", 2, 6},
    {Op::Mod, Form::Infix, "%", 2, 6},            {Op::Where, Form::Function, "where", 3},
    {Op::Min, Form::Function, "min", 2},          {Op::Max, Form::Function, "max", 2},
    {Op::Abs, Form::Function, "abs", 1},          {Op::Floor, Form::Function, "floor", 1},
    {Op::Exp, Form::Function, "exp", 1},          {Op::Log, Form::Function, "log", 1},
    {Op::Sqrt, Form::Function, "sqrt", 1},        {Op::Rsqrt, Form::Function, "rsqrt", 1},
    {Op::Pow, Form::Function, "pow", 2},          {Op::Sin, Form::Function, "sin", 1},
    {Op::Cos, Form::Function, "cos", 1},          {Op::Tanh, Form::Function, "tanh", 1},
    {Op::Sigmoid, Form::Function, "sigmoid", 1},  {Op::Erf, Form::Function, "erf", 1},
    {Op::Sum, Form::Reduction, "sum", 1},         {Op::Product, Form::Reduction, "prod", 1},
    {Op::MaxOver, Form::Reduction, "max", 1},     {Op::MinOver, Form::Reduction, "min", 1},
    {Op::ArgMax, Form::Reduction, "argmax", 1},   {Op::ArgMin, Form::Reduction, "argmin", 1},
};
// clang-format on

}  // namespace

const Spelling* find_spelling(Op op) {
  for (const Spelling& spelling : kSpellings) {
    if (spelling.op == op) return &spelling;
  }
  return nullptr;
}

const Spelling* find_spelling(Form form, std::string_view text) {
  for (const Spelling& spelling : kSpellings) {
    if (spelling.form == form && spelling.text == text) return &spelling;
  }
  return nullptr;
}

std::vector<std::string> spellings_of(Form form) {
  std::vector<std::string> texts;
  for (const Spelling& spelling : kSpellings) {
    if (spelling.form == form) texts.emplace_back(spelling.text);
  }
  return texts;
}

}  // namespace tilewright::ir
