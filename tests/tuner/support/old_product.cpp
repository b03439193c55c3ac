#include "tests/tuner/support/old_product.h"

#include <random>
#include <tilewright/tilewright.hpp>

#include "compiler/reference/host_tensor.h"
#include "format1_gpu.h"
#include "runtime/dispatch/dlpack.h"

namespace tilewright::test {
namespace {

using reference::HostTensor;

constexpr int64_t kM = 19;
constexpr int64_t kK = 512;
constexpr int64_t kN = 256;
constexpr float kFactor = 0.5F;

// Every sum of their products is exact in f16.
HostTensor small_integers(ElementType type, int64_t rows, int64_t columns) {
  std::mt19937 random(rows);
  HostTensor tensor(type, {rows, columns});
  for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set_real(i, static_cast<int>(random() % 5) - 2);
  return tensor;
}

}  // namespace

OldProduct run_old_product(const std::string& target, ElementType weights, bool is_aligned) {
  const HostTensor x = small_integers(ElementType::F16, kM, kK);
  const HostTensor w = small_integers(weights, kK, kN);
  HostTensor y(ElementType::F16, {kM, kN});

  const std::unique_ptr<runtime::Device> device = runtime::open_gpu(0);
  std::vector<runtime::Buffer> buffers;
  const auto place = [&](const HostTensor& tensor, size_t offset) {
    std::byte* data = buffers.emplace_back(device->allocate(offset + tensor.byte_count())).get() + offset;
    device->upload(data, tensor.data(), tensor.byte_count());
    return tw::Tensor(data, runtime::dl_type_of(tensor.type()), {tensor.shape()[0], tensor.shape()[1]}, tw::gpu());
  };
  const tw::Tensor placed[] = {place(x, is_aligned ? 0 : 2), place(w, 0), place(y, 0)};
  const std::vector<DLTensor> arguments = {placed[0], placed[1], tw::scalar(kFactor), placed[2]};

  tw::OperatorOptions options;
  options.flags = TW_ALLOW_SIBLING_DEVICE;
  options.target = target.c_str();
  const tw::Operator op = tw::Database(format1_gpu, format1_gpu_size).open("product", options);
  op.launch(arguments);
  device->download(y.data(), arguments.back().data, y.byte_count());

  OldProduct result{op.select(arguments).config};
  for (int64_t at = 0; at < kM * kN; ++at) {
    double sum = 0;
    for (int64_t r = 0; r < kK; ++r) sum += x.real_at(at / kN * kK + r) * w.real_at(r * kN + at % kN);
    result.expected.push_back(sum * kFactor);
    result.found.push_back(y.real_at(at));
  }
  return result;
}

}  // namespace tilewright::test
