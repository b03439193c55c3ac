// Fits the positive constants of any model, by Levenberg-Marquardt over their logarithms.
#pragma once

#include <functional>
#include <vector>

namespace tilewright::studies {

using Vector = std::vector<double>;

// The constants near `start` with the least sum of squared errors. One that the errors say little about stays put.
Vector fit(const Vector& start, const std::function<Vector(const Vector&)>& errors_of);

}  // namespace tilewright::studies
