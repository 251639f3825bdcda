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

}  // namespace gpurun::pmpi
