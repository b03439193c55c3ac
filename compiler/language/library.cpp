#include "compiler/language/library.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/spelling.h"
#include "compiler/language/builtins.h"
#include "compiler/language/limits.h"
#include "compiler/language/parser.h"

namespace tilewright::language {
namespace {

namespace fs = std::filesystem;

// No well-formed file has this in it, even in a comment.
constexpr std::string_view kEnclosure = "\nfile \"";

void limit_bytes(const std::string& path, size_t bytes) {
  if (bytes <= kMaxSourceBytes) return;
  throw UserError(
      fmt::format("{}: with what it imports, the file is larger than the limit of {} MiB; split it into files that do "
                  "not import each other",
                  path, kMaxSourceBytes >> 20));
}

void define(File& file, const Definition& definition) {
  const auto [known, is_new] = file.definitions.emplace(definition.name.text, definition);
  if (!is_new) {
    fail(file.source, definition.name.span,
         fmt::format("there is already {} `{}`", known->second.op ? "an operator" : "a function", definition.name.text),
         "rename one of them");
  }
  if (definition.function && is_released_function(definition.name.text)) {
    fail(file.source, definition.name.span,
         fmt::format("`{}` is already a function of the language", definition.name.text), "give yours another name");
  }
}

void for_each_call(const ast::Expr& expr, const std::function<void(ast::Word)>& visit) {
  if (expr.kind == ast::Expr::Kind::Call) visit(expr.word);
  for (const ast::Range& range : expr.ranges) for_each_call(range.bound, visit);
  for (const ast::Expr& operand : expr.operands) for_each_call(operand, visit);
}

void for_each_call(const ast::Operator& op, const std::function<void(ast::Word)>& visit) {
  for (const auto* parameters : {&op.inputs, &op.outputs}) {
    for (const ast::Parameter& parameter : *parameters) {
      if (!parameter.shape) continue;
      for (const ast::Expr& dimension : *parameter.shape) for_each_call(dimension, visit);
    }
  }
  for (const ast::Statement& statement : op.statements) {
    for (const ast::Range& range : statement.ranges) for_each_call(range.bound, visit);
    for_each_call(statement.target, visit);
    for_each_call(statement.value, visit);
  }
}

}  // namespace

bool is_released_type(std::string_view name) {
  return element_type_named(name).value_or(ElementType::I16) < ElementType::I16;
}

bool is_released_function(std::string_view name) {
  const ir::Spelling* function = ir::find_spelling(ir::Form::Function, name);
  return is_released_type(name) || (function && function->op <= ir::Op::Erf);
}

Library::Library(const Source& source, Imports imports) : imports_(imports), path_(source.path) {
  limit_bytes(path_, source.text.size());
  const std::string& text = source.text;
  const size_t main_end = text.find(kEnclosure);
  for (size_t at = main_end; at != std::string::npos;) {
    const size_t key = at + kEnclosure.size();
    const size_t quote = text.find_first_of("\"\n", key);
    const size_t line_end = text.find('\n', key);
    if (line_end == std::string::npos || quote == line_end) {
      fail(source, {at + 1, key}, "this line starts no file", "write `file \"NAME\"`, and that file's text below it");
    }
    at = text.find(kEnclosure, line_end + 1);
    enclosed_[text.substr(key, quote - key)] = text.substr(line_end + 1, std::min(at, text.size()) - line_end - 1);
  }
  add("", {path_, text.substr(0, main_end)});
}

File& Library::add(const std::string& key, Source source) {
  limit_bytes(path_, bytes_ += source.text.size());
  File& file = files_[key] = {key, std::move(source)};
  file.syntax = parse(file.source);
  for (const ast::Operator& op : file.syntax.operators) define(file, {&file, op.name, &op});
  for (const ast::Function& function : file.syntax.functions) define(file, {&file, function.name, nullptr, &function});
  unfinished_.push_back(&file);
  for (const ast::Word& name : file.syntax.imports) {
    const File* import = &imported(file, name);
    if (std::ranges::count(file.imports, import) == 0) file.imports.push_back(import);
  }
  unfinished_.pop_back();
  return file;
}

std::optional<Source> Library::enclosed(const std::string& key) const {
  const auto found = enclosed_.find(key);
  if (found == enclosed_.end()) return std::nullopt;
  return Source{key.starts_with('<') ? key : (fs::path(path_).parent_path() / key).string(), found->second};
}

const File& Library::imported(const File& importer, ast::Word name) {
  const auto refuse = [&](const std::string& cause, const std::string& cure) {
    fail(importer.source, name.span, cause, cure);
  };
  if (name.text.empty() || name.text.starts_with('<'))
    refuse("this is no file's name", "write it like `import \"layers.tw\"`; built-in operators need no import");
  const std::string key = (fs::path(importer.key).parent_path() / name.text).lexically_normal();
  const std::string path = fs::path(path_).parent_path() / key;
  std::error_code ignored;
  const auto is_it = [&](const File* file) {
    return file->key == key || (imports_ == Imports::FromDisk && !enclosed_.contains(key) &&
                                fs::equivalent(file->source.path, path, ignored));
  };
  if (const auto first = std::ranges::find_if(unfinished_, is_it); first != unfinished_.end()) {
    std::string cycle;
    for (auto file = first; file != unfinished_.end(); ++file) cycle += (*file)->source.path + " -> ";
    refuse(fmt::format("the imports form a cycle: {}{}", cycle, (*first)->source.path),
           "move what they share into a file of its own");
  }
  if (const auto known = files_.find(key); known != files_.end()) return known->second;
  if (files_.size() > kMaxFiles)
    refuse(fmt::format("more files are imported than the limit of {}", kMaxFiles), "join some of them");
  if (std::optional<Source> source = enclosed(key)) return add(key, std::move(*source));
  if (imports_ == Imports::Enclosed)
    refuse(fmt::format("the text of '{}' is not here", key), "load the operator from its file");
  if (!fs::is_regular_file(path, ignored))
    refuse(fmt::format("there is no file '{}'", path), "give its path from the folder of the file that imports it");
  Source source;
  try {
    source = read_source(path);
  } catch (const UserError& error) {
    refuse(error.what(), "make it readable");
  }
  return add(key, std::move(source));
}

const Definition* Library::find(const File& from, ast::Word name) {
  if (is_released_function(name.text)) return nullptr;
  if (const auto own = from.definitions.find(name.text); own != from.definitions.end()) return &own->second;
  const Definition* found = nullptr;
  for (const File* import : from.imports) {
    const auto definition = import->definitions.find(name.text);
    if (definition == import->definitions.end()) continue;
    if (found) {
      fail(from.source, name.span,
           fmt::format("both '{}' and '{}' define `{}`", found->file->source.path, import->source.path, name.text),
           "rename one of them, or import only one");
    }
    found = &definition->second;
  }
  if (found) return found;
  const std::string key = fmt::format("<{}>", name.text);
  if (!files_.contains(key)) {
    std::optional<Source> source = enclosed_.contains(key) ? enclosed(key) : builtin_source(name.text);
    if (!source) return nullptr;
    add(key, std::move(*source));
  }
  const auto& builtin = files_.at(key).definitions;
  return builtin.contains(name.text) ? &builtin.at(name.text) : nullptr;
}

std::vector<const Definition*> Library::callees(const Definition& caller) {
  std::vector<const Definition*> found;
  const auto visit = [&](ast::Word name) {
    const auto is_cast = [&](const ast::TypeParameter& type) {
      return type.name.text == name.text && !type.is_constant();
    };
    if (caller.op && std::ranges::any_of(caller.op->type_parameters, is_cast)) return;
    if (const Definition* callee = find(*caller.file, name)) found.push_back(callee);
  };
  caller.op ? for_each_call(*caller.op, visit) : for_each_call(caller.function->body, visit);
  return found;
}

std::vector<std::string> Library::names_visible_in(const File& file) const {
  std::vector<std::string> names = builtin_names();
  for (const auto& [name, definition] : file.definitions) names.emplace_back(name);
  for (const File* import : file.imports) {
    for (const auto& [name, definition] : import->definitions) names.emplace_back(name);
  }
  return names;
}

const File* Library::file_defining(std::string_view name) const {
  for (const auto& [key, file] : files_) {
    if (!key.empty() && !key.starts_with('<') && file.definitions.contains(name)) return &file;
  }
  return nullptr;
}

Source Library::self_contained() {
  // Looking a built-in up loads it, and it may call others.
  for (size_t count = 0; count < files_.size();) {
    count = files_.size();
    for (const auto& [key, file] : files_) {
      for (const auto& [name, definition] : file.definitions) callees(definition);
    }
  }
  Source whole{path_, ""};
  for (const auto& [key, file] : files_) {
    whole.text += key.empty() ? file.source.text : fmt::format("{}{}\"\n{}", kEnclosure, key, file.source.text);
  }
  limit_bytes(path_, whole.text.size());
  return whole;
}

}  // namespace tilewright::language
