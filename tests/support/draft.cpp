#include "tests/support/draft.h"

namespace tilewright::test_support {

std::string fill(std::string_view pattern, std::initializer_list<std::string> parts) {
  std::string text(pattern);
  size_t place = 0;
  for (const std::string& part : parts) {
    place = text.find("{}", place);
    text.replace(place, 2, part);
    place += part.size();
  }
  return text;
}

Dimension random_dimension(Draft& draft) {
  int64_t room = draft.options.max_work;
  for (const Index& index : draft.scope) room /= index.along.most;
  Dimension size = draft.dice.pick(draft.sizes);
  if (size.most > room || draft.dice.chance(8)) {
    const int64_t length = room < 8 ? 2 : draft.dice.pick<int64_t>({1, 2, 3, 4, 8});
    return {std::to_string(length), length};
  }
  draft.used_sizes.insert(size.text);
  switch (draft.dice.below(40)) {
    case 0: return {"2 * " + size.text, 2 * size.most};
    case 1: return {size.text + " + 1", size.most + 1};
    case 2: return {"(" + size.text + " + 3) / 4", (size.most + 3) / 4};
    default: return size;
  }
}

std::string random_type(Draft& draft, Kind kind, bool may_pack) {
  Dice& dice = draft.dice;
  if (kind == Kind::Boolean) return "bool";
  if (kind == Kind::Real) {
    return draft.options.differentiable || dice.chance(75) ? "T" : dice.pick({"f16", "bf16", "f32", "f32", "f64"});
  }
  return may_pack && dice.chance(25) ? dice.pick({"i4", "u4"}) : dice.pick({"i8", "u8", "i32", "i32", "i64", "i64"});
}

std::string declaration(Draft& draft, const DraftTensor& tensor, const char* qualifier, const std::string& type) {
  std::vector<std::string> dimensions;
  for (const Dimension& axis : tensor.shape) {
    dimensions.push_back(axis.text);
    // The bytes of a packed axis do not tell its length.
    if (!type.ends_with('4') || type.size() > 2 || &axis != &tensor.shape.back())
      draft.declared_sizes.insert(axis.text);
  }
  return fmt::format("{}: {}{}[{}]", tensor.name, qualifier, type, fmt::join(dimensions, ", "));
}

std::string read_new_input(Draft& draft, Kind kind, const std::vector<Index>& indices, const std::string& type) {
  DraftTensor tensor{draft.new_name("x"), kind};
  std::vector<std::string> names;
  for (const Index& index : indices) {
    tensor.shape.push_back(index.along);
    names.push_back(index.name);
  }
  const char* qualifier = draft.dice.chance(15) ? "const " : "";
  draft.inputs.push_back(
      declaration(draft, tensor, qualifier, type.empty() ? random_type(draft, kind, !indices.empty()) : type));
  draft.readable.push_back(tensor);
  return fmt::format("{}[{}]", tensor.name, fmt::join(names, ", "));
}

}  // namespace tilewright::test_support
