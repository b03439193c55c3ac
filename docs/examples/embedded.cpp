// A program that carries its database inside it: see tilewright_embed_database in CMakeLists.txt.
#include <cstdio>
#include <tilewright/tilewright.hpp>

#include "axpy_db.h"

int main() try {
  const tw::Operator axpy = tw::Database(axpy_db, axpy_db_size).open("axpy");

  const float x[] = {1, 2, 3};
  const float y[] = {10, 20, 30};
  float z[3];
  axpy.launch({tw::scalar(2.0F), tw::Tensor(x, {3}), tw::Tensor(y, {3}), tw::Tensor(z, {3})});
  std::printf("%g %g %g\n", z[0], z[1], z[2]);
} catch (const tw::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
