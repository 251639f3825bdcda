#include "pmpi/file_io.hpp"

#include <unordered_map>

#include "pmpi/session.hpp"

namespace gpurun::pmpi {
namespace {

auto& splits = *new std::unordered_map<MPI_File, Split>;

}  // namespace

void open_split(MPI_File file, Split split) {
  const Exclusive exclusive;
  splits[file] = std::move(split);
}

Split close_split(MPI_File file) {
  const Exclusive exclusive;
  auto found = splits.extract(file);
  return found ? std::move(found.mapped()) : Split{};
}

int start_collective_io(const MPI_Request* request, const StagedCall& call) {
  auto buffers = call.stage(MPI_COMM_NULL);
  if (buffers) buffers->fetch();
  const int code = call.proceed();
  if (code == MPI_SUCCESS) finish_with(*request, Operation::Role::collective_io, std::move(buffers));
  return code;
}

}  // namespace gpurun::pmpi
