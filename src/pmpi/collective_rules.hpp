#pragma once

#include <array>
#include <numeric>

#include "pmpi/host_buffers.hpp"
#include "pmpi/roles.hpp"

/// For each collective: which arguments are buffers on this rank, which way they go, and how far they reach.
/// One rule serves the blocking, nonblocking, persistent and large-count forms.
namespace gpurun::pmpi::rules {

using In = const void*;
using Out = void*;
using Type = MPI_Datatype;

inline constexpr auto all_read = [](int) { return Use::read; };

inline void bcast(HostBuffers& host, Out& buffer, MPI_Count count, Type& type, int root, MPI_Comm comm) {
  const Roles roles(comm, root);
  if (roles.is_root || roles.contributes) host.stage(buffer, count, type, roles.is_root ? Use::read : Use::written);
}

/// The root's side of a gather or scatter, whose own block stays where it is if that is in place.
inline auto at_root(const Roles& roles, bool in_place, Use use) {
  return [=](int block) { return in_place && block == roles.rank ? Use::none : use; };
}

inline void gather(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, MPI_Count count, Type& type,
                   int root, MPI_Comm comm) {
  const Roles roles(comm, root);
  if (roles.is_root)
    host.stage_blocks(to, roles.peers, count, type, at_root(roles, from == MPI_IN_PLACE, Use::written));
  if (roles.contributes && from != MPI_IN_PLACE) host.stage(from, sent, sendtype, Use::read);
}

template <class Count, class Displacement>
void gatherv(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, const Count* counts,
             const Displacement*& places, Type& type, int root, MPI_Comm comm) {
  const Roles roles(comm, root);
  if (roles.is_root)
    host.stage_blocks(to, roles.peers, counts, places, type, at_root(roles, from == MPI_IN_PLACE, Use::written));
  if (roles.contributes && from != MPI_IN_PLACE) host.stage(from, sent, sendtype, Use::read);
}

inline void scatter(HostBuffers& host, In& from, MPI_Count count, Type& type, Out& to, MPI_Count received,
                    Type& recvtype, int root, MPI_Comm comm) {
  const Roles roles(comm, root);
  if (roles.is_root) host.stage_blocks(from, roles.peers, count, type, at_root(roles, to == MPI_IN_PLACE, Use::read));
  if (roles.contributes && to != MPI_IN_PLACE) host.stage(to, received, recvtype, Use::written);
}

template <class Count, class Displacement>
void scatterv(HostBuffers& host, In& from, const Count* counts, const Displacement*& places, Type& type, Out& to,
              MPI_Count received, Type& recvtype, int root, MPI_Comm comm) {
  const Roles roles(comm, root);
  if (roles.is_root)
    host.stage_blocks(from, roles.peers, counts, places, type, at_root(roles, to == MPI_IN_PLACE, Use::read));
  if (roles.contributes && to != MPI_IN_PLACE) host.stage(to, received, recvtype, Use::written);
}

inline auto gathered_by_all(const Roles& roles, In from) {
  return [=](int block) { return from == MPI_IN_PLACE && block == roles.rank ? Use::read : Use::written; };
}

inline void allgather(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, MPI_Count count, Type& type,
                      MPI_Comm comm) {
  const Roles roles(comm);
  host.stage_blocks(to, roles.peers, count, type, gathered_by_all(roles, from));
  if (from != MPI_IN_PLACE) host.stage(from, sent, sendtype, Use::read);
}

template <class Count, class Displacement>
void allgatherv(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, const Count* counts,
                const Displacement*& places, Type& type, MPI_Comm comm) {
  const Roles roles(comm);
  host.stage_blocks(to, roles.peers, counts, places, type, gathered_by_all(roles, from));
  if (from != MPI_IN_PLACE) host.stage(from, sent, sendtype, Use::read);
}

inline Use result_use(In from) { return from == MPI_IN_PLACE ? Use::both : Use::written; }

inline void alltoall(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, MPI_Count count, Type& type,
                     MPI_Comm comm) {
  const Roles roles(comm);
  host.stage(to, roles.peers * count, type, result_use(from));
  if (from != MPI_IN_PLACE) host.stage(from, roles.peers * sent, sendtype, Use::read);
}

/// `Types` is one datatype, or one for each block.
template <class Count, class Displacement, class Types>
void alltoallv(HostBuffers& host, In& from, const Count* sent, const Displacement*& sources, Types& sendtypes, Out& to,
               const Count* counts, const Displacement*& places, Types& types, MPI_Comm comm) {
  const Roles roles(comm);
  host.stage_blocks(to, roles.peers, counts, places, types, [&](int) { return result_use(from); });
  if (from != MPI_IN_PLACE) host.stage_blocks(from, roles.peers, sent, sources, sendtypes, all_read);
}

template <class... Arguments>
void alltoallw(Arguments&... arguments) {
  alltoallv(arguments...);
}

// An operation is given the program's own datatype, so the buffers of a reduction are mirrored.

inline void operand(HostBuffers& host, In& from, MPI_Count count, Type type) {
  if (from != MPI_IN_PLACE) host.stage(from, count, type, Use::read, Shape::mirrored);
}

inline void reduce(HostBuffers& host, In& from, Out& to, MPI_Count count, Type type, MPI_Op, int root, MPI_Comm comm) {
  const Roles roles(comm, root);
  if (roles.is_root) host.stage(to, count, type, result_use(from), Shape::mirrored);
  if (roles.contributes) operand(host, from, count, type);
}

inline void allreduce(HostBuffers& host, In& from, Out& to, MPI_Count count, Type type, MPI_Op, MPI_Comm) {
  host.stage(to, count, type, result_use(from), Shape::mirrored);
  operand(host, from, count, type);
}

inline constexpr auto scan = allreduce;

inline void exscan(HostBuffers& host, In& from, Out& to, MPI_Count count, Type type, MPI_Op op, MPI_Comm comm) {
  if (Roles(comm).rank != 0) return allreduce(host, from, to, count, type, op, comm);
  host.stage(to, count, type, from == MPI_IN_PLACE ? Use::read : Use::none, Shape::mirrored);
  operand(host, from, count, type);
}

inline void reduce_and_scatter(HostBuffers& host, In& from, Out& to, MPI_Count total, MPI_Count own, Type type) {
  std::array<HostBuffers::Block, 2> blocks{
      {{0, own, type, Use::written}, {0, from == MPI_IN_PLACE ? total : 0, type, Use::read}}};
  host.mirror(to, blocks);
  operand(host, from, total, type);
}

inline void reduce_scatter_block(HostBuffers& host, In& from, Out& to, MPI_Count count, Type type, MPI_Op,
                                 MPI_Comm comm) {
  reduce_and_scatter(host, from, to, Roles(comm).size * count, count, type);
}

template <class Count>
void reduce_scatter(HostBuffers& host, In& from, Out& to, const Count* counts, Type type, MPI_Op, MPI_Comm comm) {
  const Roles roles(comm);
  if (counts == nullptr) return;
  reduce_and_scatter(host, from, to, std::accumulate(counts, counts + roles.size, MPI_Count{}), counts[roles.rank],
                     type);
}

inline void reduce_local(HostBuffers& host, In& from, Out& to, MPI_Count count, Type type, MPI_Op) {
  host.stage(to, count, type, Use::both, Shape::mirrored);
  operand(host, from, count, type);
}

/// The block of a neighbour that is MPI_PROC_NULL is left alone.
inline auto of_neighbours(const Neighbours& neighbours, Use use) {
  return [&neighbours, use](int block) { return neighbours.exists(block) ? use : Use::none; };
}

inline void neighbor_allgather(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, MPI_Count count,
                               Type& type, MPI_Comm comm) {
  const Neighbours near(comm);
  host.stage_blocks(to, near.sources, count, type, of_neighbours(near, Use::written));
  if (near.destinations > 0) host.stage(from, sent, sendtype, Use::read);
}

template <class Count, class Displacement>
void neighbor_allgatherv(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, const Count* counts,
                         const Displacement*& places, Type& type, MPI_Comm comm) {
  const Neighbours near(comm);
  host.stage_blocks(to, near.sources, counts, places, type, of_neighbours(near, Use::written));
  if (near.destinations > 0) host.stage(from, sent, sendtype, Use::read);
}

inline void neighbor_alltoall(HostBuffers& host, In& from, MPI_Count sent, Type& sendtype, Out& to, MPI_Count count,
                              Type& type, MPI_Comm comm) {
  const Neighbours near(comm);
  host.stage_blocks(to, near.sources, count, type, of_neighbours(near, Use::written));
  host.stage_blocks(from, near.destinations, sent, sendtype, of_neighbours(near, Use::read));
}

template <class Count, class Displacement, class Types>
void neighbor_alltoallv(HostBuffers& host, In& from, const Count* sent, const Displacement*& sources, Types& sendtypes,
                        Out& to, const Count* counts, const Displacement*& places, Types& types, MPI_Comm comm) {
  const Neighbours near(comm);
  host.stage_blocks(to, near.sources, counts, places, types, of_neighbours(near, Use::written));
  host.stage_blocks(from, near.destinations, sent, sources, sendtypes, of_neighbours(near, Use::read));
}

template <class... Arguments>
void neighbor_alltoallw(Arguments&... arguments) {
  neighbor_alltoallv(arguments...);
}

}  // namespace gpurun::pmpi::rules
