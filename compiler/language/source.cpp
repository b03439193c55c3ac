#include "compiler/language/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "compiler/error.h"
#include "compiler/language/limits.h"

namespace tilewright::language {
namespace {

constexpr size_t kContextBytes = 100;  // Of a long line, shown on each side of the mistake.

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

size_t character_count(std::string_view text) { return text.size() - std::ranges::count_if(text, continues_character); }

size_t start_of_last_line(std::string_view text) {
  const size_t first = text.find_last_of("\r\n") + 1;
  return first == 0 && text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : first;
}

// The line from `first` to `last`, and under it the carets.
std::string excerpt(std::string_view text, size_t first, size_t last, Span span) {
  size_t from = std::max(first + kContextBytes, span.begin) - kContextBytes;
  size_t to = std::min(last, span.begin + kContextBytes);
  while (from < span.begin && continues_character(text[from])) ++from;
  while (to > span.begin && to < last && continues_character(text[to])) --to;

  std::string shown = from > first ? "..." : "";
  std::string carets(shown.size(), ' ');
  for (size_t i = from; i < to; ++i) {
    const bool is_control = static_cast<unsigned char>(text[i]) < ' ' && text[i] != '\t';
    shown += is_control ? '?' : text[i];
    if (continues_character(text[i])) continue;
    if (i < span.begin) carets += text[i] == '\t' ? '\t' : ' ';
    if (i >= span.begin && i < span.end) carets += '^';
  }
  if (!carets.ends_with('^')) carets += '^';
  return fmt::format("  {}{}\n  {}", shown, to < last ? "..." : "", carets);
}

}  // namespace

Source read_source(const std::string& path) {
  const auto cannot_read = [&] {
    return UserError(
        fmt::format("cannot read '{}': {}; give the path of a .tw file", path, std::generic_category().message(errno)));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw cannot_read();
  // A little more than the limit is enough to refuse it.
  std::string text;
  for (char block[1 << 14]; text.size() <= kMaxSourceBytes && !std::feof(file.get()) && !std::ferror(file.get());)
    text.append(block, std::fread(block, 1, sizeof(block), file.get()));
  if (std::ferror(file.get())) throw cannot_read();
  return {path, std::move(text)};
}

size_t count_line_ends(std::string_view text) {
  size_t count = 0;
  for (size_t i = 0; i < text.size(); ++i)
    count += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
  return count;
}

std::string place_of(const Source& source, Span span) {
  const std::string_view before = std::string_view(source.text).substr(0, span.begin);
  return fmt::format("{}:{}:{}", source.path, count_line_ends(before) + 1,
                     character_count(before.substr(start_of_last_line(before))) + 1);
}

void fail(const Source& source, Span span, const std::string& cause, const std::string& cure) {
  const std::string_view text = source.text;
  const size_t first = start_of_last_line(text.substr(0, span.begin));
  const size_t last = std::min(text.find_first_of("\r\n", span.begin), text.size());
  throw UserError(
      fmt::format("{}: {}\n{}\n  help: {}", place_of(source, span), cause, excerpt(text, first, last, span), cure));
}

}  // namespace tilewright::language
