#include "pmpi/operation.hpp"

namespace gpurun::pmpi {

Operations::Entry* Operations::look_up(MPI_Request request) {
  if (request == MPI_REQUEST_NULL) return nullptr;
  const auto found = table_.find(request);
  return found != table_.end() ? &*found : nullptr;
}

Operations::Entry& Operations::look_up_or_insert(MPI_Request request) { return *table_.try_emplace(request).first; }

void Operations::erase(Operation& operation) {
  if (std::exchange(operation.in_use, false)) --in_use_;
  std::destroy_at(&operation);
  new (&operation) Operation;
  limit_unused();
}

Operations::Detached Operations::detach(Operation& operation) {
  operation.in_use = false;
  --in_use_;
  recent(operation.work) = nullptr;
  latest_ = nullptr;
  return table_.extract(operation.work);
}

void Operations::drop_unused() {
  recent_ = {};
  latest_ = nullptr;
  std::erase_if(table_, [](const auto& entry) { return !entry.second.in_use; });
}

void Operations::rename(MPI_Request before, MPI_Request after) {
  recent(before) = recent(after) = nullptr;
  latest_ = nullptr;
  auto node = table_.extract(before);
  node.key() = node.mapped().work = after;
  // An earlier request may have had that handle.
  table_.erase(after);
  table_.insert(std::move(node));
}

}  // namespace gpurun::pmpi
