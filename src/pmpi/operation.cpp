#include "pmpi/operation.hpp"

namespace gpurun::pmpi {

Operations& operations = *new Operations;

Operation& Operations::add(MPI_Request request, Operation::Role role, bool persistent) {
  Operation* added = nullptr;
  if (spare_.empty()) {
    added = &table_[request];
  } else {
    spare_.back().key() = request;
    added = &table_.insert(std::move(spare_.back())).position->second;
    spare_.pop_back();
  }
  added->role = role;
  added->persistent = persistent;
  added->active = !persistent;
  added->work = request;
  return *added;
}

void Operations::erase(MPI_Request request) {
  constexpr size_t most_spares = 1024;
  auto node = table_.extract(request);
  if (node.empty()) return;
  unlist(node.mapped());
  std::destroy_at(&node.mapped());
  new (&node.mapped()) Operation;
  if (spare_.size() < most_spares) spare_.push_back(std::move(node));
}

void Operations::rename(MPI_Request before, MPI_Request after) {
  auto node = table_.extract(before);
  node.key() = node.mapped().work = after;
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
