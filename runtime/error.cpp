#include "runtime/error.h"

namespace tilewright::runtime {

void Piece::append_to(std::string& text) const {
  if (!text_) {
    text += std::to_string(number_);
  } else {
    text += number_ < 0 ? std::string_view(text_) : std::string_view(text_, number_);
  }
}

std::string join(std::initializer_list<Piece> pieces) {
  std::string text;
  for (const Piece& piece : pieces) piece.append_to(text);
  return text;
}

void add_to_list(std::string& list, std::string_view item, std::string_view separator) {
  if (!list.empty()) list += separator;
  list += item;
}

void throw_error(Status status, std::initializer_list<Piece> pieces) { throw Error(status, join(pieces)); }

}  // namespace tilewright::runtime
