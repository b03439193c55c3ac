// The loads and stores of threads.
#pragma once

#include "tests/emulator/builder.h"

namespace tilewright::emulator {

// Global addresses have 64 bits, and the others 32.
enum class StateSpace { Global, Shared, Cluster };

std::byte* written_bytes(const Warp& warp, StateSpace space, uint64_t address, uint32_t bytes);

// One access for all `count` values, aligned to their size. A lane whose `predicate` is false loads zeros.
Values load(Builder& builder, StateSpace space, const Value& address, Type type, int count, const Value& predicate);
void store(Builder& builder, StateSpace space, const Value& address, const Values& values);

// Of an array of variables, at an index that is known only when the kernel runs.
Value load_element(Builder& builder, const Values& array, const Value& index);
void store_element(Builder& builder, const Values& array, const Value& index, const Value& value);

}  // namespace tilewright::emulator
