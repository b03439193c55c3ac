// A file as it was written. Its names point into the source.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/language/source.h"

namespace tilewright::language::ast {

struct Word {
  std::string_view text;
  Span span;
};

struct Range;

struct Expr {
  enum class Kind {
    Integer,    // `word`
    Real,       // `word`, which may be `inf`.
    Boolean,    // `word`
    Name,       // `word`
    Subscript,  // `word[operands]`
    Call,       // `word(operands)`
    Named,      // `word = operands[0]`, among the operands of a Call.
    Operator,   // `word` before one operand or between two.
    Reduction,  // `word[ranges](operands)`: the term, and perhaps a place.
  };

  Kind kind = Kind::Integer;
  Word word;
  Span span;
  int depth = 0;
  std::vector<Expr> operands;
  std::vector<Range> ranges;
};

struct Range {
  Word index;
  Expr bound;
};

struct Parameter {
  Word name;
  std::optional<Word> qualifier;  // `const` or `inout`.
  Word type;
  std::optional<std::vector<Expr>> shape;  // None for a scalar.
};

struct Statement {
  enum class Kind { Let, Plain, For, Call };

  Kind kind = Kind::Plain;
  std::vector<Range> ranges;
  Expr target;                     // A Name or a Subscript; a `let`'s indices are in `ranges`. A Call has none.
  std::vector<Word> more_targets;  // Of `let a, b = f(x)`.
  bool accumulates = false;
  Expr value;
  size_t begin = 0;  // In the source.
};

// Or an integer constant.
struct TypeParameter {
  Word name;
  Expr fallback;

  bool is_constant() const { return fallback.kind != Expr::Kind::Name; }
};

struct Operator {
  Word name;
  std::vector<TypeParameter> type_parameters;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  std::vector<Statement> statements;
};

struct Function {
  Word name;
  std::vector<Word> parameters;
  Expr body;
};

struct File {
  std::vector<Word> imports;  // Without their quotes.
  std::vector<Function> functions;
  std::vector<Operator> operators;
};

}  // namespace tilewright::language::ast
