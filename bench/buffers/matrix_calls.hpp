#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "programs/buffers/subarray_halo.hpp"

/// The calls of the matrix. Each reads `out` and writes `in`, and gives the same result however often it runs.
struct Arguments {
  float* out;
  float* in;
  /// A rank's whole buffer, and the part of it for one peer.
  int count;
  int block;
  int rank;
  int ranks;
  /// A periodic line of all ranks.
  MPI_Comm ring;
  /// Over `in` for a Put, and over `out` for a Get.
  MPI_Win win;

  [[nodiscard]] int left() const { return (rank + ranks - 1) % ranks; }
  [[nodiscard]] int right() const { return (rank + 1) % ranks; }
};

/// Blocks of up to `block` numbers, which differ in length.
struct Uneven {
  Uneven(const Arguments& on, int shift) : counts(on.ranks), places(on.ranks) {
    for (int peer = 0; peer < on.ranks; ++peer) {
      counts[peer] = on.block - (peer + shift) % 2 * (on.block / 4);
      places[peer] = peer * on.block;
    }
  }
  std::vector<int> counts;
  std::vector<int> places;
};

inline void wait_for(const std::function<void(MPI_Request*)>& start) {
  MPI_Request request = MPI_REQUEST_NULL;
  start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

inline void ping_pong(const Arguments& on) {
  for (int turn = 0; turn < 2; ++turn) {
    turn == on.rank % 2 ? MPI_Send(on.out, on.count, MPI_FLOAT, on.rank ^ 1, 0, on.ring)
                        : MPI_Recv(on.in, on.count, MPI_FLOAT, on.rank ^ 1, 0, on.ring, MPI_STATUS_IGNORE);
  }
}

inline void pass_round(const Arguments& on, int count, MPI_Datatype type) {
  MPI_Sendrecv(on.out, count, type, on.right(), 0, on.in, count, type, on.left(), 0, on.ring, MPI_STATUS_IGNORE);
}

/// As many messages as a box has neighbours.
inline void halo(const Arguments& on) {
  constexpr int messages = 26;
  const int each = std::max(on.count / 32, 1);
  std::array<MPI_Request, size_t{2} * messages> requests{};
  for (int at = 0; at < messages; ++at) {
    MPI_Irecv(on.in + ptrdiff_t{at} * each, each, MPI_FLOAT, at % 2 == 0 ? on.left() : on.right(), at, on.ring,
              &requests[at]);
  }
  for (int at = 0; at < messages; ++at) {
    MPI_Isend(on.out + ptrdiff_t{at} * each, each, MPI_FLOAT, at % 2 == 0 ? on.right() : on.left(), at, on.ring,
              &requests[messages + at]);
  }
  MPI_Waitall(2 * messages, requests.data(), MPI_STATUSES_IGNORE);
}

/// The first half of each of 16 rows.
inline void strided(const Arguments& on) {
  const int row = std::max(on.count / 16, 2);
  MPI_Datatype face{};
  MPI_Type_vector(16, row / 2, row, MPI_FLOAT, &face);
  MPI_Type_commit(&face);
  pass_round(on, 1, face);
  MPI_Type_free(&face);
}

/// Around the largest cube that fits. A program makes its datatypes once.
inline void subarray_halo(const Arguments& on) {
  static auto& halos = *new std::map<int, SubarrayHalo>;
  const int side = std::max(static_cast<int>(std::cbrt(on.count + 0.5)), 3);
  halos.try_emplace(side, side, MPI_FLOAT).first->second.exchange(on.out, on.in, on.left(), on.right(), on.ring);
}

inline void put(const Arguments& on) {
  MPI_Put(on.out, on.count, MPI_FLOAT, on.right(), 0, on.count, MPI_FLOAT, on.win);
}
inline void get(const Arguments& on) { MPI_Get(on.in, on.count, MPI_FLOAT, on.left(), 0, on.count, MPI_FLOAT, on.win); }

inline std::map<std::string, void (*)(const Arguments&)> matrix_calls() {
  using On = const Arguments&;
  return {
      {"ping_pong", ping_pong},
      {"ring", [](On on) { pass_round(on, on.count, MPI_FLOAT); }},
      {"halo", halo},
      {"strided", strided},
      {"subarray_halo", subarray_halo},
      {"bcast", [](On on) { MPI_Bcast(on.rank == 0 ? on.out : on.in, on.count, MPI_FLOAT, 0, on.ring); }},
      {"gather", [](On on) { MPI_Gather(on.out, on.block, MPI_FLOAT, on.in, on.block, MPI_FLOAT, 0, on.ring); }},
      {"scatter", [](On on) { MPI_Scatter(on.out, on.block, MPI_FLOAT, on.in, on.block, MPI_FLOAT, 0, on.ring); }},
      {"allgather", [](On on) { MPI_Allgather(on.out, on.block, MPI_FLOAT, on.in, on.block, MPI_FLOAT, on.ring); }},
      {"alltoall", [](On on) { MPI_Alltoall(on.out, on.block, MPI_FLOAT, on.in, on.block, MPI_FLOAT, on.ring); }},
      {"allgatherv",
       [](On on) {
         const Uneven blocks(on, 0);
         MPI_Allgatherv(on.out, blocks.counts[on.rank], MPI_FLOAT, on.in, blocks.counts.data(), blocks.places.data(),
                        MPI_FLOAT, on.ring);
       }},
      {"alltoallv",
       [](On on) {
         const Uneven blocks(on, on.rank);
         MPI_Alltoallv(on.out, blocks.counts.data(), blocks.places.data(), MPI_FLOAT, on.in, blocks.counts.data(),
                       blocks.places.data(), MPI_FLOAT, on.ring);
       }},
      {"neighbor_alltoall",
       [](On on) { MPI_Neighbor_alltoall(on.out, on.count / 2, MPI_FLOAT, on.in, on.count / 2, MPI_FLOAT, on.ring); }},
      {"reduce", [](On on) { MPI_Reduce(on.out, on.in, on.count, MPI_FLOAT, MPI_SUM, 0, on.ring); }},
      {"allreduce", [](On on) { MPI_Allreduce(on.out, on.in, on.count, MPI_FLOAT, MPI_SUM, on.ring); }},
      {"reduce_scatter_block",
       [](On on) { MPI_Reduce_scatter_block(on.out, on.in, on.block, MPI_FLOAT, MPI_SUM, on.ring); }},
      {"scan", [](On on) { MPI_Scan(on.out, on.in, on.count, MPI_FLOAT, MPI_SUM, on.ring); }},
      {"ibcast",
       [](On on) {
         wait_for(
             [&](auto* made) { MPI_Ibcast(on.rank == 0 ? on.out : on.in, on.count, MPI_FLOAT, 0, on.ring, made); });
       }},
      {"ialltoall",
       [](On on) {
         wait_for([&](auto* made) {
           MPI_Ialltoall(on.out, on.block, MPI_FLOAT, on.in, on.block, MPI_FLOAT, on.ring, made);
         });
       }},
      {"iallreduce",
       [](On on) {
         wait_for([&](auto* made) { MPI_Iallreduce(on.out, on.in, on.count, MPI_FLOAT, MPI_SUM, on.ring, made); });
       }},
      {"put_fence", [](On on) { put(on), MPI_Win_fence(0, on.win); }},
      {"get_fence", [](On on) { get(on), MPI_Win_fence(0, on.win); }},
      {"put_flush", [](On on) { put(on), MPI_Win_flush(on.right(), on.win); }},
      {"get_flush", [](On on) { get(on), MPI_Win_flush(on.left(), on.win); }},
  };
}
