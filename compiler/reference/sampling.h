// Which elements of a tensor to check.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilewright::reference {

// Distinct row-major positions, all of them if there are at most `most`, in an order that may be cut off anywhere.
// The first ones of a sample share few rows and columns, so that they also share what those cost to compute.
std::vector<int64_t> sample_positions(const std::vector<int64_t>& shape, int64_t most, uint64_t seed);

// For each of `positions`, `count` more that differ from it along `axis` alone. They may repeat.
std::vector<int64_t> neighbours_along(const std::vector<int64_t>& shape, size_t axis,
                                      const std::vector<int64_t>& positions, int64_t count, uint64_t seed);

// Visits [0, count) out of order: `turn` times this, modulo `count`, is a permutation with evenly spread prefixes.
int64_t scattering_stride(int64_t count);

}  // namespace tilewright::reference
