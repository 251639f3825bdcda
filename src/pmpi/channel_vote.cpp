#include "pmpi/channel_vote.hpp"

#include "pmpi/runtime.hpp"

namespace gpurun::pmpi {

ChannelVote::ChannelVote(MPI_Comm comm) {
  const Exclusive exclusive;
  Communicator& named = *runtime.communicators.find(comm);
  const int size = named.learn_size();
  const int rank = named.own_rank();
  for (int distance = 1; distance < size; distance *= 2) {
    rounds_.push_back(
        {named.world_rank_of((rank + distance) % size), named.world_rank_of((rank + size - distance) % size)});
  }
}

bool ChannelVote::is_true_on_all(bool own) const {
  int all = static_cast<int>(own);
  for (const auto [to, from] : rounds_) {
    int heard = 0;
    check(real.Sendrecv(&all, 1, MPI_INT, to, Channel::vote_tag, &heard, 1, MPI_INT, from, Channel::vote_tag,
                        runtime.channel.comm(), MPI_STATUS_IGNORE));
    all &= heard;
  }
  return all != 0;
}

}  // namespace gpurun::pmpi
