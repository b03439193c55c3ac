#include "compiler/language/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "compiler/language/lexer.h"
#include "compiler/language/limits.h"

namespace tilewright::language {
namespace {

using ast::Expr;
using ast::Word;
using Symbols = std::initializer_list<std::string_view>;

constexpr const char* kOperatorForm = "an operator looks like `op name(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }`";
constexpr const char* kTypeParameterForm =
    "a type parameter or a constant has a default, as in `<T = f16>` or `<G = 128>`";
constexpr const char* kFunctionForm = "a function looks like `fn silu(x) = x * sigmoid(x)`";
constexpr const char* kParameterForm = "a parameter looks like `x: f32[m, n]`, `w: const i8[n]` or `eps: f32`";
constexpr const char* kStatementForm =
    "a statement looks like `y[i] = e`, `let t[i < n] = e` or `for i < n: y[g[i]] += e`; the last is followed by `}`";
constexpr const char* kRangeForm = "give each index its bound, as in `i < m, j < n`";
constexpr const char* kReductionForm = "a reduction looks like `sum[j < n](x[j])`";
constexpr const char* kBracketCure = "separate items with commas, and close every bracket";

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source), tokens_(tokenize(source)) {}

  ast::File file() {
    ast::File file;
    do {
      if (accept("import")) {
        file.imports.push_back(file_name());
      } else if (accept("fn")) {
        file.functions.push_back(function());
      } else {
        file.operators.push_back(definition());
      }
      accept(";");
    } while (peek().kind != Token::Kind::End);
    return file;
  }

 private:
  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  bool at(Symbols symbols) const { return std::ranges::count(symbols, peek().text) > 0; }

  Word take() {
    const Token& token = tokens_[next_++];
    return {token.text, token.span};
  }

  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void unexpected(const std::string& wanted, const char* cure) const {
    const Token& found = peek();
    const std::string description =
        found.kind == Token::Kind::End
            ? "the end of the file"
            : fmt::format("{}`{:.40}`", found.kind == Token::Kind::Keyword ? "the keyword " : "", found.text);
    fail(source_, found.span, fmt::format("expected {}, but found {}", wanted, description), cure);
  }

  void expect(std::string_view text, const char* cure) {
    if (!accept(text)) unexpected(fmt::format("`{}`", text), cure);
  }

  Word name(const char* wanted, const char* cure) {
    if (peek().kind != Token::Kind::Name) unexpected(wanted, cure);
    return take();
  }

  // Items with commas between them, up to and including `close`.
  template <typename Item>
  std::vector<Item> list(Item (Parser::*item)(), std::string_view close) {
    std::vector<Item> items;
    while (!accept(close)) {
      items.push_back((this->*item)());
      if (!accept(",") && peek().text != close) unexpected(fmt::format("`,` or `{}`", close), kBracketCure);
    }
    return items;
  }

  Word file_name() {
    if (peek().kind != Token::Kind::String) unexpected("a file's name", "an import looks like `import \"layers.tw\"`");
    const Word quoted = take();
    return {quoted.text.substr(1, quoted.text.size() - 2), quoted.span};
  }

  ast::Function function() {
    ast::Function result{name("the function's name", kFunctionForm)};
    expect("(", kFunctionForm);
    result.parameters = list(&Parser::function_parameter, ")");
    expect("=", kFunctionForm);
    result.body = expression();
    return result;
  }

  Word function_parameter() {
    const Word parameter = name("a parameter's name", kFunctionForm);
    if (at({":"})) fail(source_, peek().span, "a function's parameters have no types", kFunctionForm);
    return parameter;
  }

  ast::Operator definition() {
    ast::Operator op;
    expect("op", kOperatorForm);
    op.name = name("the operator's name", kOperatorForm);
    if (accept("<")) op.type_parameters = list(&Parser::type_parameter, ">");
    expect("(", kOperatorForm);
    op.inputs = list(&Parser::parameter, ")");
    if (accept("->")) {
      expect("(", kOperatorForm);
      op.outputs = list(&Parser::parameter, ")");
    }
    expect("{", kOperatorForm);
    while (!accept("}")) {
      op.statements.push_back(statement());
      accept(";");
    }
    return op;
  }

  ast::TypeParameter type_parameter() {
    const Word parameter = name("a type parameter", kTypeParameterForm);
    expect("=", kTypeParameterForm);
    if (peek().kind == Token::Kind::Integer || (at({"-"}) && peek(1).kind == Token::Kind::Integer))
      return {parameter, signed_value()};
    return {parameter, node(Expr::Kind::Name, name("a type or an integer", kTypeParameterForm))};
  }

  ast::Parameter parameter() {
    ast::Parameter result;
    result.name = name("a parameter's name", kParameterForm);
    expect(":", kParameterForm);
    if (at({"const", "inout"})) result.qualifier = take();
    result.type = name("a type", kParameterForm);
    if (accept("[")) result.shape = list(&Parser::expression, "]");
    return result;
  }

  ast::Statement statement() {
    using Kind = ast::Statement::Kind;
    ast::Statement result{.begin = peek().span.begin};
    if (at({"fn", "op", "import"}) && (peek(1).kind == Token::Kind::Name || peek(1).kind == Token::Kind::String)) {
      fail(source_, peek().span, fmt::format("`{}` cannot stand inside an operator", peek().text),
           "move it to the top of the file, or close the operator before it with `}`");
    }
    if (peek().kind == Token::Kind::Name && (peek(1).text == "(" || names_arguments(1))) {
      result.kind = Kind::Call;
      result.value = primary();
      return result;
    }
    if (accept("let")) result.kind = Kind::Let;
    if (result.kind != Kind::Let && accept("for")) {
      result.kind = Kind::For;
      do result.ranges.push_back(range());
      while (accept(","));
      expect(":", kStatementForm);
    }
    const Word target = name(result.kind == Kind::Plain ? "a statement" : "a tensor's name", kStatementForm);
    const bool subscripted = accept("[");
    std::vector<Expr> indices;
    if (subscripted && result.kind == Kind::Let) result.ranges = list(&Parser::range, "]");
    if (subscripted && result.kind != Kind::Let) indices = list(&Parser::expression, "]");
    result.target = node(subscripted ? Expr::Kind::Subscript : Expr::Kind::Name, target, std::move(indices));
    while (!subscripted && result.kind != Kind::For && accept(","))
      result.more_targets.push_back(name("a tensor's name", kStatementForm));
    result.accumulates = result.kind != Kind::Let && accept("+=");
    if (!result.accumulates) expect("=", kStatementForm);
    result.value = expression();
    return result;
  }

  ast::Range range() {
    const Word index = name("an index", kRangeForm);
    expect("<", kRangeForm);
    return {index, nested(&Parser::bit_or)};
  }

  // A node that ends with the last token taken.
  Expr node(Expr::Kind kind, Word word, std::vector<Expr> operands = {}, std::vector<ast::Range> ranges = {}) const {
    Expr expr{kind, word, {word.span.begin, tokens_[next_ - 1].span.end}, 0, std::move(operands), std::move(ranges)};
    for (const Expr& operand : expr.operands) {
      expr.depth = std::max(expr.depth, operand.depth + 1);
      expr.span.begin = std::min(expr.span.begin, operand.span.begin);
    }
    for (const ast::Range& range : expr.ranges) expr.depth = std::max(expr.depth, range.bound.depth) + 1;
    if (expr.depth > kMaxDepth) {
      fail(source_, word.span, fmt::format("this expression is deeper than the limit of {} operations", kMaxDepth),
           "use a reduction, or name a part of it with `let`");
    }
    return expr;
  }

  template <typename... Operands>
  static std::vector<Expr> moved(Operands... operands) {
    std::vector<Expr> result;
    (result.push_back(std::move(operands)), ...);
    return result;
  }

  Expr nested(Expr (Parser::*inner)()) {
    if (nesting_++ > kMaxNesting) {
      fail(source_, peek().span, fmt::format("this is nested deeper than the limit of {} levels", kMaxNesting),
           "name a part of it with `let`");
    }
    Expr result = (this->*inner)();
    --nesting_;
    return result;
  }

  Expr infix(Expr left, Expr (Parser::*operand)()) {
    const Word symbol = take();
    Expr right = (this->*operand)();
    return node(Expr::Kind::Operator, symbol, moved(std::move(left), std::move(right)));
  }

  Expr prefix(Expr (Parser::*operand)()) {
    const Word symbol = take();
    return node(Expr::Kind::Operator, symbol, moved(nested(operand)));
  }

  Expr chain(Symbols symbols, Expr (Parser::*operand)()) {
    Expr left = (this->*operand)();
    while (at(symbols)) left = infix(std::move(left), operand);
    return left;
  }

  Expr expression() { return nested(&Parser::disjunction); }
  Expr disjunction() { return chain({"or"}, &Parser::conjunction); }
  Expr conjunction() { return chain({"and"}, &Parser::negation); }
  Expr negation() { return at({"not"}) ? prefix(&Parser::negation) : comparison(); }

  Expr comparison() {
    const auto at_comparison = [&] { return at({"<", "<=", ">", ">=", "==", "!="}); };
    Expr left = bit_or();
    if (at_comparison()) left = infix(std::move(left), &Parser::bit_or);
    if (at_comparison()) fail(source_, peek().span, "comparisons do not chain", "write `a < b and b < c`");
    return left;
  }

  Expr bit_or() { return chain({"|"}, &Parser::bit_xor); }
  Expr bit_xor() { return chain({"^"}, &Parser::bit_and); }
  Expr bit_and() { return chain({"&"}, &Parser::shift); }
  Expr shift() { return chain({"<<", ">>"}, &Parser::sum); }
  Expr sum() { return chain({"+", "-"}, &Parser::product); }
  Expr product() { return chain({"*", "/", "%"}, &Parser::signed_value); }
  Expr signed_value() { return at({"-", "+", "~"}) ? prefix(&Parser::signed_value) : primary(); }

  Expr primary() {
    if (peek().kind == Token::Kind::Integer) return node(Expr::Kind::Integer, take());
    if (peek().kind == Token::Kind::Real || at({"inf"})) return node(Expr::Kind::Real, take());
    if (at({"true", "false"})) return node(Expr::Kind::Boolean, take());
    if (at({"("})) return parenthesized();
    const Word word = name("a value", "a value is a number, a name, `t[i]`, `f(x)` or a reduction");
    if (at({"("}) || names_arguments(0)) return call(word);
    if (!accept("[")) return node(Expr::Kind::Name, word);
    if (peek().kind == Token::Kind::Name && peek(1).text == "<") return reduction(word);
    Expr subscript = node(Expr::Kind::Subscript, word, list(&Parser::expression, "]"));
    if (at({"("})) fail(source_, subscript.span, "a reduction's indices need bounds", kReductionForm);
    if (at({"["})) fail(source_, peek().span, "a tensor takes all its indices in one bracket", "write `x[i, j]`");
    return subscript;
  }

  // Whether `<G = ` comes so far ahead, which no comparison does.
  bool names_arguments(size_t ahead) const {
    return peek(ahead).text == "<" && peek(ahead + 1).kind == Token::Kind::Name && peek(ahead + 2).text == "=";
  }

  // `f<G = 64>(x)` is `f(x, G = 64)`.
  Expr call(Word word) {
    std::vector<Expr> named;
    if (accept("<")) named = list(&Parser::type_argument, ">");
    expect("(", "a call looks like `f(x, G = 64)`");
    std::vector<Expr> arguments = list(&Parser::argument, ")");
    std::ranges::move(named, std::back_inserter(arguments));
    return node(Expr::Kind::Call, word, std::move(arguments));
  }

  Expr type_argument() { return named_argument(&Parser::bit_or); }
  Expr argument() {
    return peek().kind == Token::Kind::Name && peek(1).text == "=" ? named_argument(&Parser::disjunction)
                                                                   : expression();
  }

  Expr named_argument(Expr (Parser::*value)()) {
    const Word word = name("a name", "a call looks like `f(x, G = 64)`");
    expect("=", "a call looks like `f(x, G = 64)`");
    return node(Expr::Kind::Named, word, moved(nested(value)));
  }

  Expr parenthesized() {
    const size_t begin = take().span.begin;
    Expr inner = expression();
    const size_t end = peek().span.end;
    expect(")", "close every bracket");
    inner.span = {begin, end};
    return inner;
  }

  Expr reduction(Word word) {
    std::vector<ast::Range> ranges = list(&Parser::range, "]");
    expect("(", kReductionForm);
    std::vector<Expr> operands = moved(expression());
    if (accept(",")) operands.push_back(expression());
    expect(")", "a reduction takes a term, and perhaps a place, as in `max[j < n](x[j], 1)`; close every bracket");
    return node(Expr::Kind::Reduction, word, std::move(operands), std::move(ranges));
  }

  const Source& source_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace

ast::File parse(const Source& source) { return Parser(source).file(); }

}  // namespace tilewright::language
