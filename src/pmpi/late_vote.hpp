#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pmpi/session.hpp"

/// Starting a nonblocking collective may wait for no other rank, but MPI_Wait may. So ranks vote on whether they all go
/// on to wait for it. Each votes before it does anything that another may be waiting for. Call these outside any
/// Exclusive.
namespace gpurun::pmpi {

/// Returns at once unless `waits`. `owner` is kept until the vote has ended, since Open MPI crashes on a collective
/// that outlives its communicator. Call it within a Nested.
bool all_wait(MPI_Comm comm, bool waits, std::shared_ptr<const void> owner = nullptr);
/// Waits for those on one of the program's communicators, or with none for all.
void end_open_votes(std::optional<MPI_Comm> comm = {});

/// Puts off the vote on the last of `started`, which are requests of `comm` in their order. Where all ranks wait for
/// that one, they hold the vote that `comm` owes. A rank that has had a second MPI thread votes against at once,
/// since that may sit in a call which depends on the vote.
void put_off_vote(MPI_Comm comm, std::vector<MPI_Request> started);
/// Votes against, so that the vote has one place among the communicator's collectives on all ranks. Gives what is left
/// of `started`.
std::vector<MPI_Request> vote_before_starting(MPI_Comm comm);
/// For a call that returns only when all these requests are complete. With none, it votes against.
void vote_before_waiting(std::span<const MPI_Request> awaited);

void note_second_thread();
inline void look_at_thread() {
  const std::thread::id only = session.only_thread.load(std::memory_order_acquire);
  if (only != std::thread::id() && only != std::this_thread::get_id()) [[unlikely]]
    note_second_thread();
}

}  // namespace gpurun::pmpi
