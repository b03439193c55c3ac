// A shared object loaded from memory, with no file on any disk.
#pragma once

#include <string>
#include <string_view>

namespace tilewright::host {

class SharedObject {
 public:
  explicit SharedObject(std::string_view image);
  SharedObject(const SharedObject&) = delete;
  ~SharedObject();

  void* symbol(const std::string& name) const;

 private:
  void* handle_;
};

}  // namespace tilewright::host
