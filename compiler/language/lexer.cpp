#include "compiler/language/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/error.h"
#include "compiler/language/limits.h"

namespace tilewright::language {
namespace {

using namespace std::string_view_literals;

constexpr std::array kKeywords = {"let"sv, "for"sv, "const"sv, "inout"sv, "and"sv,
                                  "or"sv,  "not"sv, "inf"sv,   "true"sv,  "false"sv};
constexpr std::array kLongSymbols = {"->"sv, "+="sv, "<="sv, ">="sv, "=="sv, "!="sv, "<<"sv, ">>"sv};
constexpr std::string_view kShortSymbols = "()[]{}<>,:;=+-*/%&|^~";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

// What people bring from other languages, and what to write here.
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kForeignSymbols = {{
    {"&&", "write `and`"},
    {"||", "write `or`"},
    {"**", "write `pow(a, b)`"},
    {"//", "comments start with `#`, and `/` on integers already rounds down"},
    {"/*", "comments start with `#`"},
    {"-=", "write `+=` and negate the value"},
    {"*=", "write `t[i] = t[i] * e`"},
    {"!", "write `not`"},
    {"'", "a file's name takes double quotes, as in `import \"layers.tw\"`"},
    {"?", "write `where(condition, a, b)`"},
}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_hex_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'); }
bool starts_name(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_name(char c) { return starts_name(c) || is_digit(c); }

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source) {}

  std::vector<Token> run() {
    std::vector<Token> tokens;
    for (skip_blanks(); !rest().empty(); skip_blanks()) {
      const size_t begin = position_;
      const Token::Kind kind = scan();
      tokens.push_back({kind, since(begin), {begin, position_}});
    }
    const size_t end = tokens.empty() ? position_ : tokens.back().span.end;
    tokens.push_back({Token::Kind::End, {}, {end, end}});
    return tokens;
  }

 private:
  std::string_view rest() const { return std::string_view(source_.text).substr(position_); }
  std::string_view since(size_t begin) const { return std::string_view(source_.text).substr(begin, position_ - begin); }
  char peek(size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }

  bool skip(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    position_ += text.size();
    return true;
  }

  void skip_while(bool (*matches)(char)) {
    while (matches(peek())) ++position_;
  }

  void skip_blanks() {
    do {
      position_ += std::min(rest().find_first_not_of(" \t\r\n\f\v"), rest().size());
    } while (skip_comment() || skip(kByteOrderMark) || skip(kNoBreakSpace));
  }

  bool skip_comment() {
    if (peek() != '#') return false;
    position_ += std::min(rest().find_first_of("\r\n"), rest().size());
    return true;
  }

  Token::Kind scan() {
    if (starts_name(peek())) return scan_name();
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return scan_number();
    return peek() == '"' ? scan_string() : scan_symbol();
  }

  Token::Kind scan_string() {
    const size_t begin = position_++;
    skip_while([](char c) { return c != '"' && static_cast<unsigned char>(c) >= ' '; });
    if (!skip("\""))
      fail(source_, {begin, position_}, "this name has no closing quote", "end it with `\"` on the same line");
    return Token::Kind::String;
  }

  Token::Kind scan_name() {
    const size_t begin = position_;
    skip_while(continues_name);
    if (since(begin).size() > kMaxNameLength) {
      fail(source_, {begin, position_}, fmt::format("this name is longer than the limit of {} letters", kMaxNameLength),
           "shorten it");
    }
    return std::ranges::count(kKeywords, since(begin)) ? Token::Kind::Keyword : Token::Kind::Name;
  }

  Token::Kind scan_number() {
    const size_t begin = position_;
    const Token::Kind kind = scan_digits();
    if (continues_name(peek()) || peek() == '.') {
      skip_while([](char c) { return continues_name(c) || c == '.'; });
      fail(source_, {begin, position_}, "this is not a number",
           "write numbers like 2, 0x0f, 0.5 or 1e-6, with no suffix, and products with `*`");
    }
    return kind;
  }

  Token::Kind scan_digits() {
    if (is_hex_digit(peek(2)) && (skip("0x") || skip("0X"))) {
      skip_while(is_hex_digit);
      return Token::Kind::Integer;
    }
    skip_while(is_digit);
    const size_t integer_end = position_;
    if (skip(".")) skip_while(is_digit);
    const size_t sign = peek(1) == '+' || peek(1) == '-';
    if ((peek() == 'e' || peek() == 'E') && is_digit(peek(1 + sign))) {
      position_ += 1 + sign;
      skip_while(is_digit);
    }
    return position_ == integer_end ? Token::Kind::Integer : Token::Kind::Real;
  }

  Token::Kind scan_symbol() {
    const size_t begin = position_;
    for (std::string_view symbol : kLongSymbols) {
      if (skip(symbol)) return Token::Kind::Symbol;
    }
    for (const auto& [symbol, cure] : kForeignSymbols) {
      if (skip(symbol)) fail(source_, {begin, position_}, fmt::format("there is no `{}`", symbol), std::string(cure));
    }
    const char c = peek();
    ++position_;
    if (kShortSymbols.find(c) != std::string_view::npos) return Token::Kind::Symbol;
    if (c > ' ' && c <= '~')
      fail(source_, {begin, position_}, fmt::format("unexpected character `{}`", c), "remove it");
    fail(source_, {begin, position_}, fmt::format("unexpected byte 0x{:02X}", static_cast<unsigned char>(c)),
         "outside comments, an operator is written in printable ASCII");
  }

  const Source& source_;
  size_t position_ = 0;
};

}  // namespace

std::vector<Token> tokenize(const Source& source) {
  if (source.text.starts_with("\xFF\xFE") || source.text.starts_with("\xFE\xFF")) {
    throw UserError(fmt::format("{}: the file is in UTF-16; save it as UTF-8", source.path));
  }
  return Lexer(source).run();
}

}  // namespace tilewright::language
