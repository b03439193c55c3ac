// The text of a `.tw` file, and errors that point into it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tilewright::language {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct Source {
  std::string path;  // For messages, and for finding what it imports.
  std::string text;
};

// A run of bytes in a source's text.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

Source read_source(const std::string& path);  // Throws UserError.

// Of the lines that `text` ends, whether with LF, CR LF or CR.
size_t count_line_ends(std::string_view text);

// "path:line:column"
std::string place_of(const Source& source, Span span);

// Throws a UserError: "path:line:column: cause", the line with carets under `span`, then the cure.
[[noreturn]] void fail(const Source& source, Span span, const std::string& cause, const std::string& cure);

}  // namespace tilewright::language
