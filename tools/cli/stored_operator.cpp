#include "tools/cli/stored_operator.h"

#include <fmt/format.h>

#include "compiler/error.h"
#include "tuner/common/keys.h"
#include "tuner/database/listings.h"
#include "tuner/measure/devices.h"

namespace tilewright::cli {

int device_to_run_on(const Arguments& arguments, const Target& target) {
  if (arguments.devices.size() > 1) throw UserError("--devices: this command uses one GPU; name one");
  return tuner::devices_for(target, arguments.devices).front();
}

runtime::DispatchPolicy dispatch_policy(const Arguments& arguments) {
  return {arguments.allow_untuned, arguments.allow_sibling, arguments.setting("target")};
}

std::unique_ptr<runtime::Operator> open_stored(const std::string& database, const ir::Operator& op,
                                               const runtime::DispatchPolicy& policy) {
  auto stored = std::make_unique<runtime::Operator>(std::make_shared<runtime::Database>(database), op.name,
                                                    tuner::types_text(op), policy);
  if (stored->overloads().front().content != tuner::content_key(op)) {
    throw UserError(fmt::format("{} has changed since it was tuned into {}, so its kernels are stale; tune it again",
                                op.name, database));
  }
  tuner::warn_if_stale(*tuner::open_for_reading(database), op.name);
  return stored;
}

}  // namespace tilewright::cli
