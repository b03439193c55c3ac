#include "tuner/common/revision.h"

#include "tuner/common/keys.h"

namespace tilewright::tuner {

std::string revision_of(const OperatorSource& source) {
  return digest(language::outline(source.source, forward_of(source).name));
}

}  // namespace tilewright::tuner
