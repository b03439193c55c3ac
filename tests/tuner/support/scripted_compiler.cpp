// The child process that compiles scripted candidates.
#include "tests/tuner/support/scripted.h"
#include "tuner/worker/serve_compiler.h"

int main(int argc, char** argv) {
  if (argc == 3) tilewright::tuner::serve_compiler(tilewright::test::source_for({}), argv[2]);
  return 2;
}
