#include "tools/cli/stored_operator.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "compiler/language/builtins.h"
#include "runtime/dispatch/overloads.h"
#include "tuner/common/keys.h"
#include "tuner/common/revision.h"
#include "tuner/common/text.h"
#include "tuner/database/listings.h"
#include "tuner/input/checkpoint.h"
#include "tuner/measure/devices.h"

namespace tilewright::cli {
namespace {

bool is_plain_name(const std::string& name) {
  return name.find_first_of("/:") == std::string::npos && name.find(".tw") == std::string::npos;
}

tuner::Subject subject_of(const std::string& database, const runtime::StoredOperator& stored) {
  const auto connection = tuner::open_for_reading(database);
  const std::string& name = stored.signature.name;
  auto row = connection->query("SELECT source FROM operators WHERE (name, types, content) = (?, ?, ?)", name,
                               stored.types, stored.content);
  return {{{database + ":" + name, row.step() ? row.text(0) : ""}, name}, stored.types};
}

ir::Expr extent_of(const plan::Formula& formula) {
  using Kind = plan::Formula::Kind;
  static const std::map<Kind, ir::Op> kOperations = {{Kind::Add, ir::Op::Add},      {Kind::Subtract, ir::Op::Sub},
                                                     {Kind::Multiply, ir::Op::Mul}, {Kind::Divide, ir::Op::Div},
                                                     {Kind::Modulo, ir::Op::Mod},   {Kind::Min, ir::Op::Min},
                                                     {Kind::Max, ir::Op::Max}};
  if (formula.kind == Kind::Constant) return ir::integer(formula.value);
  if (formula.kind == Kind::Size) return ir::size(static_cast<int>(formula.value));
  return ir::binary(kOperations.at(formula.kind), extent_of(formula.operands[0]), extent_of(formula.operands[1]));
}

// An operator with the stored signature. Its only statements read the inputs that may not be left out.
ir::Operator stand_in_for(const runtime::StoredOperator& stored) {
  constexpr ir::Role kRoles[] = {ir::Role::Input, ir::Role::Const, ir::Role::InOut, ir::Role::Output, ir::Role::Scalar};
  const plan::Signature& signature = stored.signature;
  ir::Operator op{.name = signature.name, .sizes = signature.sizes};
  for (std::string_view binding : tuner::split(stored.types, ',')) {
    for (const auto& [name, value] : parse_type_bindings(binding)) {
      if (const auto* type = std::get_if<ElementType>(&value)) op.type_arguments.emplace_back(name, *type);
      if (const auto* constant = std::get_if<int64_t>(&value)) op.constant_arguments.emplace_back(name, *constant);
    }
  }
  for (const plan::Parameter& parameter : signature.parameters) {
    op.add_tensor({parameter.name, kRoles[static_cast<int>(parameter.role)], parameter.type});
    std::ranges::transform(parameter.shape, std::back_inserter(op.tensors.back().shape), extent_of);
  }
  for (int id = 0; id < std::ssize(signature.parameters); ++id) {
    const plan::Parameter& parameter = signature.parameters[id];
    if (parameter.optional || parameter.role == plan::Role::Output) continue;
    const ir::Expr value = parameter.role == plan::Role::Scalar
                               ? ir::scalar(id, parameter.type)
                               : ir::read(id, parameter.type, std::vector(parameter.shape.size(), ir::integer(0)));
    op.statements.push_back({.target = op.add_tensor({"", ir::Role::Let, value->type}), .value = value});
  }
  return op;
}

// Of several stored types that `types` allows, the operator's defaults choose.
NamedOperator find_stored(const runtime::Database& database, const std::string& name, const std::string& types) {
  std::vector<std::string> choices;
  const std::vector<runtime::StoredOperator> overloads = runtime::read_overloads(database, name, types);
  for (const runtime::StoredOperator& stored : overloads) {
    NamedOperator named{subject_of(database.name(), stored), {}, stored.content};
    named.op = named.has_text() ? named.subject.load() : stand_in_for(stored);
    const auto is_default = [&] {
      return named.has_text() && tuner::types_text(tuner::Subject{named.subject.source, types}.load()) == stored.types;
    };
    if (overloads.size() == 1 || is_default()) return named;
    choices.push_back(stored.types);
  }
  throw UserError(fmt::format("{} holds {} for several types; choose with --type {}", database.name(), name,
                              fmt::join(choices, " or ")));
}

// Whether the database holds an operator of the user's under the name of a built-in that gives way to it.
bool hides_builtin(const std::string& path, const OperatorSource& builtin) {
  if (language::is_reserved_name(forward_of(builtin).name) || !std::filesystem::exists(path)) return false;
  const std::vector<runtime::StoredOperator> stored = runtime::Database(path).read_operators(builtin.name);
  return !stored.empty() && stored.front().revision != tuner::revision_of(builtin);
}

bool is_same_text(const std::string& database, const runtime::StoredOperator& stored, const NamedOperator& named) {
  if (stored.content == named.stored_content) return true;
  if (!named.has_text()) return false;
  const std::string content = tuner::content_key(named.op);
  if (stored.content == content) return true;
  // Another version may have derived the gradient of the same text in another way.
  const tuner::Subject as_tuned = subject_of(database, stored);
  return !as_tuned.source.source.text.empty() && tuner::content_key(as_tuned.load()) == content;
}

}  // namespace

int device_to_run_on(const Arguments& arguments, const Target& target) {
  if (arguments.devices.size() > 1) throw UserError("--devices: this command uses one GPU; name one");
  return tuner::devices_for(target, arguments.devices).front();
}

runtime::DispatchPolicy dispatch_policy(const Arguments& arguments) {
  return {arguments.allow_untuned, arguments.allow_sibling, arguments.setting("target")};
}

NamedOperator find_named(const Arguments& arguments) {
  const std::string name = arguments.setting("op");
  tuner::Subject subject{.types = arguments.setting("type")};
  try {
    subject.source = find_operator(name);
  } catch (const UserError& error) {
    const std::string& path = arguments.database();
    if (!is_plain_name(name) || !std::filesystem::exists(path)) throw;
    const runtime::Database database(path);
    const std::vector<std::string> names = database.operator_names();
    if (std::ranges::count(names, name) > 0 || !database.stale_types(name).empty()) {
      return find_stored(database, name, subject.types);
    }
    throw UserError(fmt::format("{}. Or name one that {} holds: {}", error.what(), path, fmt::join(names, ", ")));
  }
  if (subject.source.name == name && hides_builtin(arguments.database(), subject.source)) {
    return find_stored(runtime::Database(arguments.database()), name, subject.types);
  }
  return {subject, subject.load()};
}

std::unique_ptr<runtime::Operator> open_stored(const std::string& database, const NamedOperator& named,
                                               const runtime::DispatchPolicy& policy) {
  const ir::Operator& op = named.op;
  auto stored = std::make_unique<runtime::Operator>(std::make_shared<runtime::Database>(database), op.name,
                                                    tuner::types_text(op), policy);
  if (!is_same_text(database, stored->overloads().front(), named)) {
    const bool is_builtin_name = language::is_reserved_name(forward_of(named.subject.source).name);
    throw UserError(fmt::format(
        "{} has changed since it was tuned into {}, so its kernels are stale; tune it again{}", op.name, database,
        is_builtin_name ? ". That name alone means the built-in; an operator of your own is FILE.tw:" + op.name : ""));
  }
  tuner::warn_if_stale(*tuner::open_for_reading(database), op.name);
  return stored;
}

tuner::GivenTensors given_inputs(const Arguments& arguments, const ir::Operator& op) {
  tuner::GivenTensors given = tuner::read_inputs(op, tuner::values_of(arguments.settings, "in"));
  if (!arguments.weights.empty()) tuner::add_weights(given, op, arguments.weights);
  return given;
}

void warn_of_fallback(const runtime::Choice& choice, const std::string& name) {
  if (choice.fallback != runtime::Fallback::AnyLayout) return;
  spdlog::warn("{} runs its slow any-layout kernel, since the faster ones need that {}; tune these very sizes", name,
               choice.unmet);
}

void require_text(const NamedOperator& named, const std::string& purpose) {
  if (named.has_text()) return;
  throw UserError(fmt::format("{} needs the text of {}, which an export leaves out; name its file, as FILE.tw:{}",
                              purpose, named.op.name, named.op.name));
}

}  // namespace tilewright::cli
