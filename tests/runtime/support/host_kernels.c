/* Host kernels for hand-made plans. Each block handles one element. */
#include <stdint.h>

#define ARGUMENT(type, index) (*(type*)arguments[index])

/* to[block * to_stride] = factor * from[block * from_stride] */
int scale(void** arguments) {
  const int32_t block = ARGUMENT(int32_t, 5);
  const float value = ARGUMENT(const float*, 0)[block * ARGUMENT(int64_t, 1)];
  ARGUMENT(float*, 3)[block * ARGUMENT(int64_t, 4)] = ARGUMENT(float, 2) * value;
  return 0;
}

/* sum[block] = a[block * a_stride] + b[block] */
int add(void** arguments) {
  const int32_t block = ARGUMENT(int32_t, 5);
  const float a = ARGUMENT(const float*, 0)[block * ARGUMENT(int64_t, 1)];
  ARGUMENT(float*, 3)[block] = a + ARGUMENT(const float*, 2)[block];
  return 0;
}

int always_fails(void** arguments) {
  (void)arguments;
  return 7;
}
