#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <forward_list>
#include <mutex>

namespace gpurun::transport {

/// A copy of one of libfabric's tables of functions, with some entries replaced. Providers keep theirs in static,
/// often read-only memory, so an object is pointed at a copy instead. Equal tables share one copy, which is never
/// freed.
template <class Table>
class TableCopy {
 public:
  /// `least_size` covers the entries that libfabric calls whatever size the provider has declared.
  static Table* of(Table* original, size_t least_size, void (*replace_entries)(Table&)) {
    const size_t size = std::max(original->size, least_size);
    if (size > capacity) return original;
    TableCopy copy;
    copy.original_ = original;
    std::memcpy(copy.bytes_.data(), original, size);
    replace_entries(*copy.table());

    static std::mutex mutex;
    static auto& copies = *new std::forward_list<TableCopy>;
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(copies, copy);
    return (found != copies.end() ? *found : copies.emplace_front(copy)).table();
  }

  /// The provider's own table, given what `of` returned.
  static const Table& original(const Table* copy) { return *reinterpret_cast<const TableCopy*>(copy)->original_; }

  bool operator==(const TableCopy&) const = default;

 private:
  /// Newer libfabrics have longer tables than the headers that gpurun was built with.
  static constexpr size_t capacity = 128 * sizeof(void*);

  Table* table() { return reinterpret_cast<Table*>(bytes_.data()); }

  alignas(Table) std::array<unsigned char, capacity> bytes_{};
  const Table* original_ = nullptr;
};

}  // namespace gpurun::transport
