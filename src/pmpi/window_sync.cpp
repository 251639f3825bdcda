#include "pmpi/window_sync.hpp"

#include <numeric>

#include "pmpi/one_sided.hpp"
#include "pmpi/waiter.hpp"
#include "pmpi/windows.hpp"

namespace gpurun::pmpi {
namespace {

using Idle = rma::Epochs::Idle;

/// Does `own` for a window within a node, and `by_mpi` for any other. That is told how to merge its copies.
template <class Own, class ByMpi>
int synchronise(MPI_Win win, Own own, ByMpi by_mpi) {
  DeviceWindow* window = find_window(win);
  if (window == nullptr || !window->on_node) {
    return by_mpi([&](bool reads_private = true) {
      if (window != nullptr) window->merge(reads_private);
    });
  }
  Waiter waiter;
  return on_window(win, [&] { own(*window->on_node, Idle([&] { waiter.idle(); })); });
}

std::vector<int> ranks_in(MPI_Group group, MPI_Win win) {
  int size = 0;
  check(real.Group_size(group, &size));
  std::vector<int> ranks(size);
  std::vector<int> in_window(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  if (size > 0) check(real.Group_translate_ranks(group, size, ranks.data(), find_window(win)->group, in_window.data()));
  return in_window;
}

template <class Visit>
void for_each_target(const rma::Window& window, int target, Visit visit) {
  if (target == MPI_PROC_NULL) return;
  if (target != all_targets) return visit(target);
  for (int rank = 0; rank < window.size(); ++rank) visit(rank);
}

/// Makes the MPI's call, and then the merge if it has succeeded.
template <class Merge>
int then_merge(Proceed proceed, Merge merge) {
  const int code = proceed();
  if (code == MPI_SUCCESS) merge();
  return code;
}

void note_active_target(MPI_Win win, bool is_so) {
  if (DeviceWindow* window = find_window(win)) window->is_active_target = is_so;
}

}  // namespace

int fence(int asserted, MPI_Win win, Proceed proceed) {
  return synchronise(
      win,
      [&](rma::Window& window, Idle idle) {
        std::exception_ptr failure;
        try {
          (asserted & MPI_MODE_NOSUCCEED) == 0 ? window.flush_and_publish() : window.flush();
        } catch (const std::exception&) {
          failure = std::current_exception();
        }
        window.epochs.fence((asserted & MPI_MODE_NOSUCCEED) == 0, idle);
        if (failure) std::rethrow_exception(failure);
      },
      [&](auto merge) {
        note_active_target(win, (asserted & MPI_MODE_NOSUCCEED) == 0);
        merge();
        return complete_staged(win, all_targets, [&] { return then_merge(proceed, [&] { merge(false); }); });
      });
}

int post(MPI_Group group, MPI_Win win, Proceed proceed) {
  return synchronise(
      win,
      [&](rma::Window& window, Idle) {
        window.publish();
        window.epochs.post(ranks_in(group, win));
      },
      [&](auto merge) {
        note_active_target(win, true);
        merge();
        return proceed();
      });
}

int start_access(MPI_Group group, MPI_Win win, Proceed proceed) {
  return synchronise(
      win, [&](rma::Window& window, Idle idle) { window.epochs.start(ranks_in(group, win), idle); },
      [&](auto) { return proceed(); });
}

int complete_access(MPI_Win win, Proceed proceed) {
  return synchronise(
      win,
      [&](rma::Window& window, Idle) {
        window.flush();
        window.epochs.complete();
      },
      [&](auto) { return complete_staged(win, all_targets, proceed); });
}

int end_exposure(MPI_Win win, int* flag, Proceed proceed) {
  return synchronise(
      win,
      [&](rma::Window& window, Idle idle) {
        bool has_ended = window.epochs.test();
        for (; !has_ended && flag == nullptr; has_ended = window.epochs.test()) idle();
        if (flag != nullptr) *flag = static_cast<int>(has_ended);
        if (!has_ended) Waiter::give_way();
      },
      [&](auto merge) {
        return then_merge(proceed, [&] {
          if (flag != nullptr && *flag == 0) return;
          note_active_target(win, false);
          merge();
        });
      });
}

int lock(int kind, int target, int asserted, MPI_Win win, Proceed proceed) {
  using Lock = rma::Epochs::Lock;
  const Lock wanted = (asserted & MPI_MODE_NOCHECK) != 0 ? Lock::unchecked
                      : kind == MPI_LOCK_SHARED          ? Lock::shared
                                                         : Lock::exclusive;
  return synchronise(
      win,
      [&](rma::Window& window, Idle idle) {
        for_each_target(window, target, [&](int rank) { window.epochs.lock(rank, wanted, idle); });
      },
      [&](auto merge) {
        note_active_target(win, false);
        return then_merge(proceed, merge);
      });
}

int unlock(int target, MPI_Win win, Proceed proceed) {
  return synchronise(
      win,
      [&](rma::Window& window, Idle) {
        window.flush_and_publish();
        for_each_target(window, target, [&](int rank) { window.epochs.unlock(rank); });
      },
      [&](auto merge) {
        merge();
        // The rank may have been its own target.
        return complete_staged(win, target, [&] { return then_merge(proceed, [&] { merge(false); }); });
      });
}

int flush(int target, MPI_Win win, Proceed proceed) {
  return synchronise(
      win, [&](rma::Window& window, Idle) { window.flush(); },
      [&](auto) { return complete_staged(win, target, proceed); });
}

int sync_copies(MPI_Win win, Proceed proceed) {
  return synchronise(
      win,
      [&](rma::Window& window, Idle) {
        window.publish();
        // Programs poll their window with it.
        Waiter::give_way();
      },
      [&](auto merge) { return then_merge(proceed, merge); });
}

int merge_around(Proceed barrier) {
  const auto windows = passive_targets();
  const auto for_each_copy = [&](auto visit) {
    for (const auto& window : windows) {
      const std::scoped_lock lock(window->mutex);
      for (auto& [start, copy] : window->public_copies) visit(copy);
    }
  };
  for_each_copy([](rma::PublicCopy& copy) {
    if (copy.has_private()) copy.merge(true);
  });
  return then_merge(barrier, [&] { for_each_copy([](rma::PublicCopy& copy) { copy.refresh_private(); }); });
}

}  // namespace gpurun::pmpi
