/* cc from_file.c $(pkg-config --cflags --libs tilewright) -o from_file && ./from_file axpy.db */
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/tilewright.h>

static void check(tw_status status) {
  if (status == TW_OK) return;
  fprintf(stderr, "%s\n", tw_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  tw_database* database;
  tw_operator* axpy;
  check(tw_database_open(argc > 1 ? argv[1] : "axpy.db", &database));
  check(tw_operator_open(database, "axpy", NULL, &axpy));

  float a = 2, x[] = {1, 2, 3}, y[] = {10, 20, 30}, z[3];
  int64_t shape[] = {3};
  const DLDevice cpu = {kDLCPU, 0};
  const DLDataType f32 = {kDLFloat, 32, 1};
  const DLTensor arguments[] = {
      {.data = &a, .device = cpu, .dtype = f32},
      {.data = x, .device = cpu, .dtype = f32, .ndim = 1, .shape = shape},
      {.data = y, .device = cpu, .dtype = f32, .ndim = 1, .shape = shape},
      {.data = z, .device = cpu, .dtype = f32, .ndim = 1, .shape = shape},
  };
  check(tw_launch(axpy, arguments, 4, NULL, NULL));
  printf("%g %g %g\n", z[0], z[1], z[2]);

  tw_operator_close(axpy);
  tw_database_close(database);
  return 0;
}
