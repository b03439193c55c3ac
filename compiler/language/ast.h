// An operator as it was written. Its names point into the source.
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
  enum class Kind { Let, Plain, For };

  Kind kind = Kind::Plain;
  std::vector<Range> ranges;
  Expr target;  // A Name or a Subscript; a `let`'s indices are in `ranges`.
  bool accumulates = false;
  Expr value;
};

struct TypeParameter {
  Word name;
  Word default_type;
};

struct Operator {
  Word name;
  std::vector<TypeParameter> type_parameters;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  std::vector<Statement> statements;
};

}  // namespace tilewright::language::ast
