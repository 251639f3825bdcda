// Copies to the GPU go on while other messages are still on their way. Two ranks, in one working directory.
#include <array>
#include <filesystem>
#include <fstream>
#include <thread>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

template <class Condition>
bool soon(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace

// The second message is not sent until the first is on the GPU, which a file says, as the receiver is inside MPI.
SCENARIO(first_message_lands_before_the_second_is_sent) {
  const std::filesystem::path landed = "landed";
  const Ints first(large, rank == 0 ? 7 : -1);
  const Ints second(large, rank == 0 ? 8 : -1);
  if (rank == 0) {
    MPI_Send(first.data(), large, MPI_INT, 1, 0, MPI_COMM_WORLD);
    EXPECT(soon([&] { return std::filesystem::remove(landed); }));
    MPI_Send(second.data(), large, MPI_INT, 1, 1, MPI_COMM_WORLD);
    return;
  }
  const std::jthread watcher([&] {
    if (soon([&] { return first.count_from(7); })) std::ofstream(landed).close();
  });
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(first.data(), large, MPI_INT, 0, 0, MPI_COMM_WORLD, requests.data());
  MPI_Irecv(second.data(), large, MPI_INT, 0, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT(second.count_from(8));
}
