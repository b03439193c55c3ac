// A measure of work that no other process disturbs: every pass of the compiler allocates as it goes.
#pragma once

#include <cstddef>
#include <functional>

namespace tilewright::test_support {

// On all threads, freed or not.
size_t bytes_allocated_by(const std::function<void()>& work);

}  // namespace tilewright::test_support
