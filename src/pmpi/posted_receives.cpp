#include "pmpi/posted_receives.hpp"

namespace gpurun::pmpi {
namespace {

shm::Envelope envelope_of(const Operation& receive) {
  return {receive.named->context_id(), receive.message.rank, receive.message.tag};
}

bool has_wildcard(const Operation& receive) {
  return receive.message.rank == MPI_ANY_SOURCE || receive.message.tag == MPI_ANY_TAG;
}

}  // namespace

void PostedReceives::remove_sorted(Operation& receive) {
  ReceiveList& list = *receive.list;
  list.remove(receive);
  sorted_wildcards_ -= static_cast<int>(has_wildcard(receive));
  if (list.first == nullptr) sorted_.erase(envelope_of(receive));
}

Operation* PostedReceives::first_that_fits(const shm::Envelope& envelope) {
  while (Operation* receive = unsorted_.first) {
    ReceiveList& list = sorted_[envelope_of(*receive)];
    unsorted_.remove(*receive);
    list.append(*receive);
    sorted_wildcards_ += static_cast<int>(has_wildcard(*receive));
  }
  Operation* first = nullptr;
  for (const int source : {envelope.rank, int{MPI_ANY_SOURCE}}) {
    for (const int tag : {envelope.tag, int{MPI_ANY_TAG}}) {
      const auto found = sorted_.find({envelope.context_id, source, tag});
      if (found != sorted_.end() && (first == nullptr || found->second.first->sequence < first->sequence))
        first = found->second.first;
      if (sorted_wildcards_ == 0) return first;
    }
  }
  return first;
}

}  // namespace gpurun::pmpi
