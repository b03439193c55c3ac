#include "runtime/python/native/layouts.h"

#include <algorithm>
#include <bit>

#include "runtime/plan/operand.h"
#include "runtime/plan/validate.h"

namespace tilewright::python {
namespace {

namespace nb = nanobind;

nb::object tuple_of(std::span<const int64_t> numbers) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(numbers)));
  if (!tuple) throw nb::python_error();
  for (size_t i = 0; i < numbers.size(); ++i) PyTuple_SetItem(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
  return tuple;
}

// All that `infer_outputs` reads. `dtypes` and the names of stated sizes never move, so addresses stand for them.
std::pmr::vector<int64_t> key_of(const runtime::Request& request, nb::handle dtypes,
                                 std::pmr::memory_resource& scratch) {
  std::pmr::vector<int64_t> key(&scratch);
  key.reserve(1 + 4 * request.arguments.size() + 2 * request.sizes.size());
  key.push_back(reinterpret_cast<intptr_t>(dtypes.ptr()));
  for (const DLTensor& argument : request.arguments) {
    key.push_back(int64_t{argument.ndim} << 32 | std::bit_cast<uint32_t>(argument.dtype));
    for (int axis = 0; argument.shape && axis < argument.ndim; ++axis) key.push_back(argument.shape[axis]);
  }
  for (const tw_size& size : request.sizes) {
    key.push_back(reinterpret_cast<intptr_t>(size.name));
    key.push_back(size.value);
  }
  return key;
}

std::vector<Layout> infer_outputs(const runtime::Operator& op, const runtime::Request& request, nb::handle dtypes) {
  std::vector<tw_shape> shapes(request.arguments.size());
  int64_t sizes[plan::kMaxSizes];
  const size_t size_count = op.overloads().front().signature.sizes.size();
  const plan::Signature& typed = op.infer(request, shapes, {sizes, size_count}).signature;
  std::vector<Layout> outputs;
  for (size_t i = 0; i < typed.parameters.size(); ++i) {
    if (typed.parameters[i].role != plan::Role::Output) continue;
    outputs.emplace_back(std::span(shapes[i].extents, shapes[i].rank), typed.parameters[i].type, dtypes);
  }
  return outputs;
}

}  // namespace

Layout::Layout(std::span<const int64_t> shape, ElementType element_type, nb::handle dtypes) : type(element_type) {
  const auto dense = plan::Operand::tensor(nullptr, shape);
  const nb::handle dtype = nb::len(dtypes) > 0 ? PyTuple_GetItem(dtypes.ptr(), static_cast<int>(type)) : Py_None;
  arguments = nb::make_tuple(tuple_of(shape), tuple_of({dense.strides.data(), shape.size()}), dtype);
}

std::shared_ptr<const OutputLayouts::Entry> OutputLayouts::find(const runtime::Operator& op,
                                                                const runtime::Request& request, nb::handle dtypes,
                                                                std::pmr::memory_resource& scratch) {
  const std::pmr::vector<int64_t> key = key_of(request, dtypes, scratch);
  uint64_t hash = 0;
  for (const int64_t number : key) hash = (std::rotl(hash, 23) + number) * 0x9e3779b97f4a7c15;
  std::shared_ptr<const Entry>& slot = slots_[hash >> (64 - kSlotBits)];
  if (slot && std::ranges::equal(slot->key, key)) return slot;

  const auto entry = std::make_shared<const Entry>(Entry{{key.begin(), key.end()}, infer_outputs(op, request, dtypes)});
  slot = entry;
  return entry;
}

}  // namespace tilewright::python
