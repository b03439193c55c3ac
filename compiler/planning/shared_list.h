// A list that only grows, and whose copies share what it held when it was last frozen.
#pragma once

#include <memory>
#include <utility>
#include <vector>

namespace tilewright::planning {

template <typename T>
class SharedList {
 public:
  size_t size() const { return frozen_->size() + recent_.size(); }
  const T& operator[](size_t i) const { return i < frozen_->size() ? (*frozen_)[i] : recent_[i - frozen_->size()]; }
  void push_back(T item) { recent_.push_back(std::move(item)); }

  void freeze() {
    recent_.insert(recent_.begin(), frozen_->begin(), frozen_->end());
    frozen_ = std::make_shared<const std::vector<T>>(std::exchange(recent_, {}));
  }

 private:
  std::shared_ptr<const std::vector<T>> frozen_ = std::make_shared<const std::vector<T>>();
  std::vector<T> recent_;
};

}  // namespace tilewright::planning
