// What `run` and `bench` share: finding the operator that the user named among those of a database.
#pragma once

#include "runtime/dispatch/operator.h"
#include "tools/cli/commands.h"

namespace tilewright::cli {

// The device that the target and --devices ask for.
int device_to_run_on(const Arguments& arguments, const Target& target);

runtime::DispatchPolicy dispatch_policy(const Arguments& arguments);

// Throws unless the database holds winners for this very text of the operator, with these types.
std::unique_ptr<runtime::Operator> open_stored(const std::string& database, const ir::Operator& op,
                                               const runtime::DispatchPolicy& policy);

}  // namespace tilewright::cli
