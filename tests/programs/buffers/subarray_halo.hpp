#pragma once

#include <mpi.h>

#include <array>

/// The 26 faces, edges and corners of a cube with one layer of ghost cells, each as a subarray.
class SubarrayHalo {
 public:
  SubarrayHalo(int side, MPI_Datatype cell) {
    for (int at = 0; at < neighbours; ++at) {
      const int place = at < neighbours / 2 ? at : at + 1;
      const std::array direction{place / 9, place / 3 % 3, place % 3};
      const auto make = [&](std::array<int, 3> start_by_direction, MPI_Datatype& type) {
        const std::array sides{side, side, side};
        std::array<int, 3> widths{};
        std::array<int, 3> starts{};
        for (int axis = 0; axis < 3; ++axis) {
          widths[axis] = direction[axis] == 1 ? side - 2 : 1;
          starts[axis] = start_by_direction[direction[axis]];
        }
        MPI_Type_create_subarray(3, sides.data(), widths.data(), starts.data(), MPI_ORDER_C, cell, &type);
        MPI_Type_commit(&type);
      };
      make({1, 1, side - 2}, sent_[at]);
      make({side - 1, 1, 0}, received_[at]);
    }
  }
  ~SubarrayHalo() {
    for (MPI_Datatype& type : sent_) MPI_Type_free(&type);
    for (MPI_Datatype& type : received_) MPI_Type_free(&type);
  }
  SubarrayHalo(const SubarrayHalo&) = delete;
  SubarrayHalo& operator=(const SubarrayHalo&) = delete;

  /// Half goes each way along a line of ranks.
  void exchange(const void* out, void* in, int left, int right, MPI_Comm comm) const {
    std::array<MPI_Request, size_t{2} * neighbours> requests{};
    for (int at = 0; at < neighbours; ++at)
      MPI_Irecv(in, 1, received_[at], at < neighbours / 2 ? right : left, at, comm, &requests[at]);
    for (int at = 0; at < neighbours; ++at)
      MPI_Isend(out, 1, sent_[at], at < neighbours / 2 ? left : right, at, comm, &requests[neighbours + at]);
    MPI_Waitall(2 * neighbours, requests.data(), MPI_STATUSES_IGNORE);
  }

 private:
  static constexpr int neighbours = 26;

  std::array<MPI_Datatype, neighbours> sent_{};
  std::array<MPI_Datatype, neighbours> received_{};
};
