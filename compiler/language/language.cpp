#include "compiler/language/language.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.h"
#include "compiler/language/definition.h"
#include "compiler/language/functions.h"
#include "compiler/language/outline.h"
#include "compiler/language/suggest.h"

namespace tilewright::language {
namespace {

const Definition& choose_in(const File& file, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(file.syntax.operators.size());
  for (const ast::Operator& op : file.syntax.operators) names.emplace_back(op.name.text);
  if (name.empty() && names.size() == 1) return file.definitions.at(names[0]);
  if (std::ranges::count(names, name)) return file.definitions.at(name);
  const std::string& path = file.source.path;
  if (names.empty()) throw UserError(fmt::format("'{}' has no operator of its own; name a file that has one", path));
  if (name.empty()) {
    throw UserError(
        fmt::format("'{0}' has several operators; write {0}:NAME, and {1}", path, choose_from(name, names)));
  }
  throw UserError(fmt::format("'{}' has no operator `{}`; {}", path, name, choose_from(name, names)));
}

ir::Operator check_in(Library& library, const Definition& definition, const TypeBindings& types) {
  Expansion expansion{library, {&definition}};
  return check_definition(expansion, definition, types);
}

}  // namespace

Source self_contained(const Source& source) { return Library(source, Library::Imports::FromDisk).self_contained(); }

std::vector<ir::Operator> check_all(const Source& source) {
  Library library(source);
  check_functions(library);
  std::vector<ir::Operator> operators;
  for (const ast::Operator& op : library.main().syntax.operators) {
    operators.push_back(check_in(library, library.main().definitions.at(op.name.text), {}));
  }
  return operators;
}

std::string choose_operator(const Source& source, const std::string& name) {
  const Library library(source);
  return std::string(choose_in(library.main(), name).name.text);
}

ir::Operator check(const Source& source, const std::string& name, const TypeBindings& types) {
  Library library(source);
  return check_in(library, choose_in(library.main(), name), types);
}

std::string outline(const Source& source, const std::string& name) {
  Library library(source);
  return outline_of(library, choose_in(library.main(), name));
}

}  // namespace tilewright::language
