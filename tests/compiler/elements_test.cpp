// How the reference rounds and stores an element.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/reference/rounding.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using namespace reference;
using testing::ElementsAre;
using testing::IsNan;

TEST(Rounding, GoesToTheNearestEvenAtEvery16BitValue) {
  for (const auto& [encode, decode] : {std::pair(&to_f16, &from_f16), std::pair(&to_bf16, &from_bf16)}) {
    for (uint16_t bits = 0; std::isfinite(decode(bits + 1)); ++bits) {
      const double middle = (decode(bits) + decode(bits + 1)) / 2;
      ASSERT_EQ(encode(-decode(bits)), bits | 0x8000);
      ASSERT_EQ(encode(middle), bits + bits % 2);
      ASSERT_EQ(encode(std::nextafter(middle, INFINITY)), bits + 1);
    }
    EXPECT_EQ(decode(0x3C00), encode == &to_f16 ? 1 : 0x1p-7);
    EXPECT_EQ(decode(encode(1e300)), INFINITY);
    EXPECT_THAT(decode(encode(NAN)), IsNan());
  }
  EXPECT_EQ(round_to(ElementType::F16, 65519), 65504);
  EXPECT_EQ(round_to(ElementType::F16, 65520), INFINITY);
}

TEST(HostTensor, PacksNibblesLowFirstAndPadsRows) {
  HostTensor tensor(ElementType::I4, {2, 3});
  for (int i = 0; i < 6; ++i) tensor.set_integer(i, 4 * i - 9);
  EXPECT_THAT(values_of(tensor), ElementsAre(-8, -5, -1, 3, 7, 7));
  const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.data());
  EXPECT_THAT(std::vector(bytes, bytes + tensor.byte_count()), ElementsAre(0xB8, 0x0F, 0x73, 0x07));
}

}  // namespace
}  // namespace tilewright
