// A source, the files that it imports and the built-ins that it calls, parsed; and what a called name means in each.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/language/ast.h"

namespace tilewright::language {

struct File;

// An operator or a function.
struct Definition {
  const File* file = nullptr;
  ast::Word name;
  const ast::Operator* op = nullptr;
  const ast::Function* function = nullptr;
};

struct File {
  std::string key;  // Its path from the main file's folder, `<NAME>` for a built-in, and empty for the main file.
  Source source;
  ast::File syntax;
  std::vector<const File*> imports;
  std::map<std::string_view, Definition> definitions;
};

// The functions and types of the first release, which no definition can hide.
bool is_released_type(std::string_view name);
bool is_released_function(std::string_view name);

class Library {
 public:
  enum class Imports { Enclosed, FromDisk };

  // A source may enclose other files, each after a line `file "KEY"`. Those are never looked for elsewhere.
  explicit Library(const Source& source, Imports imports = Imports::Enclosed);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  const File& main() const { return files_.at(""); }

  // The file's own, else an import's, else a built-in. Null for a released function, and for an unknown name.
  const Definition* find(const File& from, ast::Word name);
  // One for each call in `caller` that names a definition, in the order of the text.
  std::vector<const Definition*> callees(const Definition& caller);
  // For an unknown name: all that `find` would give, and a file that defines it but is not imported.
  std::vector<std::string> names_visible_in(const File& file) const;
  const File* file_defining(std::string_view name) const;

  // The main file, enclosing all that it needs.
  Source self_contained();

 private:
  File& add(const std::string& key, Source source);
  const File& imported(const File& importer, ast::Word name);
  std::optional<Source> enclosed(const std::string& key) const;

  Imports imports_;
  std::string path_;
  std::map<std::string, std::string> enclosed_;
  std::map<std::string, File> files_;
  std::vector<const File*> unfinished_;  // Each imports the next.
  size_t bytes_ = 0;
};

}  // namespace tilewright::language
