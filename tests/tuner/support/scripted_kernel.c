#include "tests/tuner/support/scripted_kernel.h"

#include <signal.h>
#include <stdint.h>
#include <unistd.h>

int scripted(void** arguments) {
  int32_t* x = *(int32_t**)arguments[0];
  int32_t* y = *(int32_t**)arguments[1];
  const int64_t n = *(int64_t*)arguments[2];
  const int64_t behaviour = *(int64_t*)arguments[5];
  const int64_t x_stride = behaviour == kIgnoresStrides ? 1 : *(int64_t*)arguments[3];
  const int64_t y_stride = behaviour == kIgnoresStrides ? 1 : *(int64_t*)arguments[4];
  if (behaviour == kFaults) raise(SIGSEGV);
  while (behaviour == kHangs) pause();
  if (behaviour == kDawdles) usleep(10000);
  for (int64_t i = 0; i < n; ++i) {
    if (behaviour != kSkipsOne || i != n / 2) y[i * y_stride] = x[i * x_stride] < -1 ? x[i * x_stride] : -1;
    if (behaviour == kSpoilsItsInput) x[i * x_stride] = -1000000;
  }
  if (behaviour == kWrong || (behaviour == kWrongAtOddSizes && n % 2 == 1 && n > 1)) y[0] = 7;
  if (behaviour == kOverruns) y[n * y_stride] = 7;
  return 0;
}
