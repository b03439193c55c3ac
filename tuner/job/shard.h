// One of several equal parts of the work, for batch systems.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tilewright::tuner {

struct Shard {
  unsigned index = 0;
  unsigned count = 1;

  // `I/N`; an empty text stands for all of the work. Throws UserError.
  static Shard parse(const std::string& text);

  // Deals the items out in turn and drops the others' shares. Items of one name stay together.
  template <class Item, class Name>
  void keep_share(std::vector<Item>& items, Name name_of_item) const {
    std::map<std::string, size_t> numbers;
    for (const Item& item : items) numbers.try_emplace(std::invoke(name_of_item, item), numbers.size());
    std::erase_if(items, [&](const Item& item) { return numbers[std::invoke(name_of_item, item)] % count != index; });
  }
};

}  // namespace tilewright::tuner
