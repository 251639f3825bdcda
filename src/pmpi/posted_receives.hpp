#pragma once

#include "pmpi/operation.hpp"

namespace gpurun::pmpi {

/// Receives in the order of posting.
struct ReceiveList {
  Operation* first = nullptr;
  Operation* last = nullptr;

  void append(Operation& receive) {
    receive.list = this;
    receive.earlier = last;
    receive.later = nullptr;
    (last != nullptr ? last->later : first) = &receive;
    last = &receive;
  }
  void remove(Operation& receive) {
    (receive.earlier != nullptr ? receive.earlier->later : first) = receive.later;
    (receive.later != nullptr ? receive.later->earlier : last) = receive.earlier;
    receive.list = nullptr;
  }
};

/// The receives that may yet turn out to have matched a match message. They are sorted by what they match only when
/// that is asked, so a host program pays for one list.
class PostedReceives {
 public:
  void add(Operation& receive) {
    receive.sequence = ++posted_;
    unsorted_.append(receive);
  }
  void remove(Operation& receive) {
    if (receive.list == &unsorted_) return unsorted_.remove(receive);
    if (receive.list != nullptr) remove_sorted(receive);
  }
  [[nodiscard]] bool empty() const { return unsorted_.first == nullptr && sorted_.empty(); }

  /// The earliest that would take a message with this envelope, or null.
  Operation* first_that_fits(const shm::Envelope& envelope);

 private:
  void remove_sorted(Operation& receive);

  uint64_t posted_ = 0;
  ReceiveList unsorted_;
  int sorted_wildcards_ = 0;
  /// By their own envelopes, wildcards included.
  std::unordered_map<shm::Envelope, ReceiveList, shm::Envelope::Hash> sorted_;
};

}  // namespace gpurun::pmpi
