#pragma once

#include <atomic>
#include <mutex>
#include <utility>

namespace gpurun {

/// A few values that are made on first use and live until the process ends. Finding one takes no lock.
template <class Key, class Value>
class Registry {
 public:
  /// The arguments are for the value's constructor. If that throws, the next call tries again.
  template <class... Arguments>
  Value& of(const Key& key, Arguments&&... arguments) {
    if (Value* known = find(key)) return *known;
    const std::scoped_lock lock(mutex_);
    if (Value* known = find(key)) return *known;
    auto* added = new Entry{key, newest_, Value(std::forward<Arguments>(arguments)...)};
    newest_.store(added, std::memory_order_release);
    return added->value;
  }

 private:
  struct Entry {
    Key key;
    Entry* older;
    Value value;
  };

  Value* find(const Key& key) {
    Entry* entry = newest_.load(std::memory_order_acquire);
    while (entry != nullptr && entry->key != key) entry = entry->older;
    return entry != nullptr ? &entry->value : nullptr;
  }

  std::atomic<Entry*> newest_ = nullptr;
  std::mutex mutex_;
};

}  // namespace gpurun
