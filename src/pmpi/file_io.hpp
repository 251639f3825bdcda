#pragma once

#include "pmpi/staged_call.hpp"

/// MPI-IO, whose split collectives keep their stand-ins from begin to end.
namespace gpurun::pmpi {

struct Split {
  const void* stand_in = nullptr;
  std::shared_ptr<HostBuffers> buffers;
};

void open_split(MPI_File file, Split split);
/// Without `buffers` if the split collective is on host memory.
Split close_split(MPI_File file);

/// `buffer` is the argument that the rule changes.
template <class Pointer>
int begin_split(MPI_File file, const Pointer& buffer, const StagedCall& call) {
  auto buffers = call.stage(MPI_COMM_NULL);
  if (buffers) buffers->fetch();
  const int code = call.proceed();
  if (buffers && code == MPI_SUCCESS) open_split(file, {buffer, std::move(buffers)});
  return code;
}

template <class Pointer>
int end_split(MPI_File file, Pointer& buffer, Proceed proceed) {
  const Split split = close_split(file);
  if (split.buffers) buffer = const_cast<void*>(split.stand_in);
  const int code = proceed();
  if (split.buffers && code == MPI_SUCCESS) split.buffers->store_and_wait();
  return code;
}

namespace rules {

inline void file_write(HostBuffers& host, const void*& buffer, MPI_Count count, MPI_Datatype& type) {
  host.stage(buffer, count, type, Use::read, Shape::typed);
}

// A collective read that meets the end of the file does not say how far it came, so the rest comes back as it was.
inline void file_read(HostBuffers& host, void*& buffer, MPI_Count count, MPI_Datatype& type) {
  host.stage(buffer, count, type, Use::both, Shape::typed);
}

}  // namespace rules
}  // namespace gpurun::pmpi
