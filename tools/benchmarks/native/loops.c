/* Loops that are too short to be timed through Python. */
#include <stddef.h>
#include <stdint.h>

void repeat_delay_line(float* samples, const float* delays, int64_t n, int repeats) {
  for (; repeats > 0; --repeats) {
    for (int64_t i = 0; i < n; ++i) {
      const int64_t source = i - (int64_t)delays[i];
      samples[i] = 0.5F * (samples[i] + samples[source > 0 ? source : 0]);
    }
  }
}

typedef int (*Launch)(void* op, const void* arguments, size_t count, void* stream, const void* options);

int repeat_launch(Launch launch, void* op, const void* arguments, size_t count, const void* options, int repeats) {
  int status = 0;
  for (; repeats > 0 && status == 0; --repeats) status = launch(op, arguments, count, NULL, options);
  return status;
}

typedef int (*LaunchKernel)(void* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared,
                            void* stream, void** arguments, void** extra);

int repeat_bare_launch(LaunchKernel launch, void* function, int repeats) {
  int status = 0;
  for (; repeats > 0 && status == 0; --repeats) status = launch(function, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL);
  return status;
}
