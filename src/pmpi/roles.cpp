#include "pmpi/roles.hpp"

#include "pmpi/errors.hpp"

namespace gpurun::pmpi {

Roles::Roles(MPI_Comm comm, int root) {
  int inter = 0;
  check(real.Comm_test_inter(comm, &inter));
  check(real.Comm_rank(comm, &rank));
  check(real.Comm_size(comm, &size));
  peers = size;
  if (inter != 0) check(real.Comm_remote_size(comm, &peers));
  is_root = root == (inter != 0 ? MPI_ROOT : rank);
  contributes = root >= 0;
}

Neighbours::Neighbours(MPI_Comm comm) {
  int topology = MPI_UNDEFINED;
  check(real.Topo_test(comm, &topology));
  if (topology == MPI_CART) {
    int dimensions = 0;
    check(real.Cartdim_get(comm, &dimensions));
    on_grid_.resize(sources = destinations = 2 * dimensions);
    for (int dimension = 0; dimension < dimensions; ++dimension) {
      check(real.Cart_shift(comm, dimension, 1, &on_grid_[2 * dimension], &on_grid_[2 * dimension + 1]));
    }
  } else if (topology == MPI_GRAPH) {
    check(real.Graph_neighbors_count(comm, Roles(comm).rank, &sources));
    destinations = sources;
  } else if (topology == MPI_DIST_GRAPH) {
    int weighted = 0;
    check(real.Dist_graph_neighbors_count(comm, &sources, &destinations, &weighted));
  }
}

}  // namespace gpurun::pmpi
