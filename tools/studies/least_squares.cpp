#include "tools/studies/least_squares.h"

#include <cmath>
#include <numeric>

namespace tilewright::studies {
namespace {

// Changing a constant by a factor of e counts as one error of this many times the typical one. So noise moves nothing
// far, and exact times are matched exactly.
constexpr double kReluctance = 3;
constexpr double kProbe = 1e-4;  // The change of a logarithm that gives a slope.
constexpr double kFirstDamping = 1;
constexpr double kDampingFactor = 4;
constexpr int kIterations = 40;

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// The matrix is positive definite, so it needs no pivoting.
Vector solve(std::vector<Vector> matrix, Vector right) {
  for (size_t pivot = 0; pivot < right.size(); ++pivot) {
    for (size_t row = 0; row < right.size(); ++row) {
      if (row == pivot) continue;
      const double factor = matrix[row][pivot] / matrix[pivot][pivot];
      for (size_t column = pivot; column < right.size(); ++column)
        matrix[row][column] -= factor * matrix[pivot][column];
      right[row] -= factor * right[pivot];
    }
  }
  for (size_t row = 0; row < right.size(); ++row) right[row] /= matrix[row][row];
  return right;
}

}  // namespace

Vector fit(const Vector& start, const std::function<Vector(const Vector&)>& errors_of) {
  const auto constants_at = [&](const Vector& changes) {
    Vector constants = start;
    for (size_t i = 0; i < start.size(); ++i) constants[i] *= std::exp(changes[i]);
    return constants;
  };
  Vector changes(start.size());  // Of the logarithms.
  Vector errors = errors_of(start);
  double damping = kFirstDamping;
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    std::vector<Vector> slopes;
    for (size_t i = 0; i < start.size(); ++i) {
      Vector probed = changes;
      probed[i] += kProbe;
      Vector& slope = slopes.emplace_back(errors_of(constants_at(probed)));
      for (size_t j = 0; j < errors.size(); ++j) slope[j] = (slope[j] - errors[j]) / kProbe;
    }
    const double pull = kReluctance * kReluctance * dot(errors, errors) / static_cast<double>(errors.size());
    std::vector<Vector> curvature(start.size());
    Vector gradient;
    for (size_t i = 0; i < start.size(); ++i) {
      for (const Vector& slope : slopes) curvature[i].push_back(dot(slopes[i], slope));
      curvature[i][i] += pull + damping;
      gradient.push_back(dot(slopes[i], errors) + pull * changes[i]);
    }
    Vector moved = solve(std::move(curvature), std::move(gradient));
    for (size_t i = 0; i < start.size(); ++i) moved[i] = changes[i] - moved[i];
    const Vector remaining = errors_of(constants_at(moved));
    if (dot(remaining, remaining) + pull * dot(moved, moved) < dot(errors, errors) + pull * dot(changes, changes)) {
      changes = moved;
      errors = remaining;
      damping /= kDampingFactor;
    } else {
      damping *= kDampingFactor;
    }
  }
  return constants_at(changes);
}

}  // namespace tilewright::studies
