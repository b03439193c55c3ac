#include "tuner/input/npy.h"

#include <sstream>

#include "compiler/error.h"
#include "tests/fuzz/fuzz.h"

using namespace tilewright;

void fuzz(const std::string& input) try {
  std::istringstream file(input);
  const reference::HostTensor tensor = tuner::read_npy(file, "fuzz.npy");
  if (tensor.element_count() > 0) tensor.real_at(tensor.element_count() - 1);
} catch (const UserError&) {
  return;
}
