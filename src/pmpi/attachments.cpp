#include "pmpi/attachments.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "pmpi/errors.hpp"
#include "pmpi/session.hpp"

namespace gpurun::pmpi {

Attachments::Attachments(MPI_Comm comm) {
  const Nested nested;
  // MPICH 4.0 lets windows overlap unless they are whole pages.
  constexpr MPI_Aint bytes = (sizeof(List) + 4095) / 4096 * 4096;
  check(real.Comm_rank(comm, &rank_));
  check(real.Comm_size(comm, &size_));
  check(real.Win_allocate(bytes, 1, MPI_INFO_NULL, comm, static_cast<void*>(&own_), &win_));
  *own_ = {};
  check(real.Barrier(comm));
}

void Attachments::free() {
  const Nested nested;
  check(real.Win_free(&win_));
}

void Attachments::announce(const std::map<device::Address, rma::PublicCopy>& copies) {
  if (copies.size() > own_->entries.size())
    throw core::Refusal("this window takes 255 pieces of a rank's device memory. Attach fewer, larger ones.");
  const Nested nested;
  const std::scoped_lock lock(mutex_);
  check(real.Win_lock(MPI_LOCK_EXCLUSIVE, rank_, 0, win_));
  own_->count = 0;
  for (const auto& [start, copy] : copies) {
    own_->entries[own_->count++] = {start, start + copy.bytes(),
                                    static_cast<int64_t>(reinterpret_cast<device::Address>(copy.data()) - start)};
  }
  check(real.Win_unlock(rank_, win_));
  if (std::exchange(has_told_all_, true)) return;
  const int64_t yes = 1;
  check(real.Win_lock_all(0, win_));
  for (int rank = 0; rank < size_; ++rank)
    check(real.Accumulate(&yes, 1, MPI_INT64_T, rank, 0, 1, MPI_INT64_T, MPI_REPLACE, win_));
  check(real.Win_unlock_all(win_));
}

int64_t Attachments::shift_for(int target, device::Address low, device::Address high) {
  if (__atomic_load_n(&own_->is_in_use, __ATOMIC_ACQUIRE) == 0 || target < 0 || target >= size_) return 0;
  const Nested nested;
  const std::scoped_lock lock(mutex_);
  List list{};
  check(real.Win_lock(MPI_LOCK_SHARED, target, 0, win_));
  check(real.Get(&list, sizeof list, MPI_BYTE, target, 0, sizeof list, MPI_BYTE, win_));
  check(real.Win_unlock(target, win_));
  for (const Entry& entry : std::span(list.entries).first(list.count)) {
    if (low >= entry.start && high <= entry.end) return entry.shift;
    if ((low >= entry.start && low < entry.end) || (high > entry.start && high <= entry.end)) {
      throw core::Refusal(
          "in this window, one access cannot span device memory and other attached memory. Make one for each.");
    }
  }
  return 0;
}

}  // namespace gpurun::pmpi
