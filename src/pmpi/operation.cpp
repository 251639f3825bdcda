#include "pmpi/operation.hpp"

namespace gpurun::pmpi {

Operations& operations = *new Operations;

Operation& Operations::add(MPI_Request request, Operation::Role role, bool persistent) {
  Operation& added = table_[request];
  if (!std::exchange(added.in_use, true)) ++in_use_;
  added.role = role;
  added.persistent = persistent;
  added.active = !persistent;
  added.work = request;
  return added;
}

void Operations::erase(Operation& operation) {
  if (std::exchange(operation.in_use, false)) --in_use_;
  unlist(operation);
  std::destroy_at(&operation);
  new (&operation) Operation;
  constexpr size_t unused_allowance = 1024;
  if (table_.size() > 2 * in_use_ + unused_allowance)
    std::erase_if(table_, [](const auto& entry) { return !entry.second.in_use; });
}

void Operations::rename(MPI_Request before, MPI_Request after) {
  auto node = table_.extract(before);
  node.key() = node.mapped().work = after;
  // An earlier request may have had that handle.
  table_.erase(after);
  table_.insert(std::move(node));
}

void Operations::list(Operation& receive) {
  receive.listed = true;
  receive.earlier = last_;
  receive.later = nullptr;
  (last_ != nullptr ? last_->later : first_) = &receive;
  last_ = &receive;
}

void Operations::unlist(Operation& receive) {
  if (!std::exchange(receive.listed, false)) return;
  (receive.earlier != nullptr ? receive.earlier->later : first_) = receive.later;
  (receive.later != nullptr ? receive.later->earlier : last_) = receive.earlier;
}

bool Operations::keep_type(MPI_Datatype type, FunctionRef<std::shared_ptr<void>()> keeper) {
  if (in_use_ == 0) return false;
  std::shared_ptr<void> kept;
  for (auto& [request, operation] : table_) {
    if (operation.role == Operation::Role::other || operation.message.type != type) continue;
    kept = kept ? kept : operation.type_keeper ? operation.type_keeper : keeper();
    operation.type_keeper = kept;
  }
  return kept != nullptr;
}

int free_type(MPI_Datatype* type) {
  if (type == nullptr) return real.Type_free(type);
  const auto free_later = [type] {
    return std::shared_ptr<void>(type, [handle = *type](void*) mutable {
      Datatype::forget(handle);
      if (!session.finalised) real.Type_free(&handle);
    });
  };
  if (nesting() == 0) {
    const Exclusive exclusive;
    if (operations.keep_type(*type, free_later)) {
      *type = MPI_DATATYPE_NULL;
      return MPI_SUCCESS;
    }
  }
  Datatype::forget(*type);
  return real.Type_free(type);
}

}  // namespace gpurun::pmpi
