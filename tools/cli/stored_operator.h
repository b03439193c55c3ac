// What `run`, `bench` and `explain` share: finding the operator that the user named among those of a database.
#pragma once

#include "runtime/dispatch/operator.h"
#include "tools/cli/commands.h"
#include "tuner/input/tensors.h"

namespace tilewright::cli {

// The device that the target and --devices ask for.
int device_to_run_on(const Arguments& arguments, const Target& target);

runtime::DispatchPolicy dispatch_policy(const Arguments& arguments);

struct NamedOperator {
  tuner::Subject subject;
  ir::Operator op;
  // Of one that was found by its name in the database; else empty.
  std::string stored_content;

  // An export has none. `op` then has the stored parameters, and computes nothing.
  bool has_text() const { return !subject.source.source.text.empty(); }
};

// OP with --type: a built-in, an operator of a file, or else one that the database holds.
NamedOperator find_named(const Arguments& arguments);

// Throws unless the database holds winners for this very text of the operator, with these types.
std::unique_ptr<runtime::Operator> open_stored(const std::string& database, const NamedOperator& named,
                                               const runtime::DispatchPolicy& policy);

// What --in and --weights give.
tuner::GivenTensors given_inputs(const Arguments& arguments, const ir::Operator& op);

void warn_of_fallback(const runtime::Choice& choice, const std::string& name);

// Throws, with the cure, where `named` has no text for `purpose`: "--reference".
void require_text(const NamedOperator& named, const std::string& purpose);

}  // namespace tilewright::cli
