// Splits a source into tokens. Line ends mean nothing, except to end a comment.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/language/source.h"

namespace tilewright::language {

struct Token {
  enum class Kind { Name, Keyword, Integer, Real, String, Symbol, End };

  Kind kind = Kind::End;
  std::string_view text;  // Into the source.
  Span span;
};

// The last token, and no other, is an End.
std::vector<Token> tokenize(const Source& source);

}  // namespace tilewright::language
