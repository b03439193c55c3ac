#include "compiler/ir/spelling.h"

namespace tilewright::ir {
namespace {

// clang-format off
constexpr Spelling kSpellings[] = {
    {Op::Or, Form::Infix, "or", 2, 1},             {Op::And, Form::Infix, "and", 2, 2},
    {Op::Not, Form::Prefix, "not ", 1, 3},         {Op::Neg, Form::Prefix, "-", 1, 11},
    {Op::Less, Form::Infix, "<", 2, 4},            {Op::LessEqual, Form::Infix, "<=", 2, 4},
    {Op::Equal, Form::Infix, "==", 2, 4},          {Op::NotEqual, Form::Infix, "!=", 2, 4},
    {Op::BitOr, Form::Infix, "|", 2, 5},           {Op::BitXor, Form::Infix, "^", 2, 6},
    {Op::BitAnd, Form::Infix, "&", 2, 7},          {Op::ShiftLeft, Form::Infix, "<<", 2, 8},
    {Op::ShiftRight, Form::Infix, ">>", 2, 8},     {Op::Add, Form::Infix, "+", 2, 9},
    {Op::Sub, Form::Infix, "-", 2, 9},             {Op::Mul, Form::Infix, "*", 2, 10},
    {Op::Div, Form::Infix, "/", 2, 10},            {Op::Mod, Form::Infix, "%", 2, 10},
    {Op::Where, Form::Function, "where", 3},       {Op::Pow, Form::Function, "pow", 2},
    {Op::Min, Form::Function, "min", 2},           {Op::Max, Form::Function, "max", 2},
    {Op::Abs, Form::Function, "abs", 1},           {Op::Floor, Form::Function, "floor", 1},
    {Op::Exp, Form::Function, "exp", 1},           {Op::Log, Form::Function, "log", 1},
    {Op::Sqrt, Form::Function, "sqrt", 1},         {Op::Rsqrt, Form::Function, "rsqrt", 1},
    {Op::Sin, Form::Function, "sin", 1},           {Op::Cos, Form::Function, "cos", 1},
    {Op::Tanh, Form::Function, "tanh", 1},         {Op::Sigmoid, Form::Function, "sigmoid", 1},
    {Op::Erf, Form::Function, "erf", 1},           {Op::Round, Form::Function, "round", 1},
    {Op::Exp2, Form::Function, "exp2", 1},         {Op::Log2, Form::Function, "log2", 1},
    {Op::Log1p, Form::Function, "log1p", 1},       {Op::Expm1, Form::Function, "expm1", 1},
    {Op::Tf32, Form::Function, "tf32", 1},         {Op::Random, Form::Function, "random", 2},
    {Op::Sum, Form::Reduction, "sum", 1},          {Op::Product, Form::Reduction, "prod", 1},
    {Op::MaxOver, Form::Reduction, "max", 1},      {Op::MinOver, Form::Reduction, "min", 1},
    {Op::ArgMax, Form::Reduction, "argmax", 1},    {Op::ArgMin, Form::Reduction, "argmin", 1},
    {Op::ArgMaxAt, Form::Reduction, "argmax", 2},  {Op::ArgMinAt, Form::Reduction, "argmin", 2},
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
    if (spelling.form == form && !is_ranked(spelling.op)) texts.emplace_back(spelling.text);
  }
  return texts;
}

}  // namespace tilewright::ir
