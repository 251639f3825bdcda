#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "pmpi/attachments.hpp"
#include "pmpi/errors.hpp"
#include "rma/public_copy.hpp"
#include "rma/window.hpp"

/// Making and freeing windows that have device memory on some rank, or may come to.
namespace gpurun::pmpi {

struct DeviceWindow {
  /// Within a node gpurun does all, and the MPI's window is only a handle. Otherwise this is null.
  std::unique_ptr<rma::Window> on_node;
  MPI_Group group{};

  std::mutex mutex;
  /// By the start of their device memory.
  std::map<device::Address, rma::PublicCopy> public_copies;
  /// Across nodes the MPI exposes managed memory itself, but does not wait for the default stream.
  std::map<device::Address, device::Context*> managed;
  /// For a dynamic one whose ranks all have gpurun.
  std::unique_ptr<Attachments> attachments;
  /// A fence or a post has begun an epoch, so the call that ends it will merge the copies.
  std::atomic<bool> is_active_target = false;

  /// Its attributes.
  void* base = nullptr;
  MPI_Aint size = 0;
  int unit = 1;
  int flavour = MPI_WIN_FLAVOR_DYNAMIC;
  int model = MPI_WIN_UNIFIED;

  void merge(bool reads_private);
};

/// Null for a window that is all the MPI's.
DeviceWindow* find_window(MPI_Win win);
/// Those in the separate model whose other ranks may now reach this one without a call on its part.
std::vector<std::shared_ptr<DeviceWindow>> passive_targets();

/// Runs gpurun's own part of a call, and tells the window's error handler of a misuse.
int on_window(MPI_Win win, FunctionRef<void()> body);

int create_window(void*& base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win* made,
                  Proceed proceed);
int create_dynamic_window(MPI_Info info, MPI_Comm comm, MPI_Win* made, Proceed proceed);
int attach_to_window(MPI_Win win, void*& base, MPI_Aint size, Proceed proceed);
int detach_from_window(MPI_Win win, const void*& base, Proceed proceed);
int free_window(const MPI_Win* freed, Proceed proceed);
int window_attribute(MPI_Win win, int key, void* value, const int* found, Proceed proceed);

}  // namespace gpurun::pmpi
