// `y[i] = min(x[i], -1)` in i32, done well or badly. Its usual answer, -1, has the same bytes as the tuner's poison.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

enum Behaviour {
  kGood,
  kWrong,
  kFaults,
  kHangs,
  kSkipsOne,  // The middle element.
  kOverruns,
  kWrongAtOddSizes,
  kSpoilsItsInput,
  kIgnoresStrides,
  kDawdles,  // For 10 ms.
};

// The arguments are x, y, n, the two strides and a Behaviour.
int scripted(void** arguments);

#ifdef __cplusplus
}
#endif
