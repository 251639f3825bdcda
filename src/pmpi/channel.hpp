#pragma once

#include <bitset>
#include <list>
#include <map>

#include "pmpi/incoming_pieces.hpp"

namespace gpurun::pmpi {

/// How ranks on different nodes settle that a message goes in pieces. The sender offers it; a receiver that is waiting
/// for it posts receives for the pieces, and accepts; the sender then confirms, and sends a match message. Without an
/// answer in time, it withdraws and sends the message whole. Peers are world ranks. Use it within an Exclusive.
class Channel {
 public:
  /// The highest that every MPI has.
  static constexpr int vote_tag = 32767;

  /// All ranks call it together, in MPI_Init.
  void open();
  [[nodiscard]] bool is_open() const { return comm_.has_value(); }
  [[nodiscard]] MPI_Comm comm() const { return comm_.value(); }
  [[nodiscard]] bool takes(int64_t bytes) const { return comm_ && bytes >= 2 * piece_bytes_; }

  /// The envelope has the sender's rank. Nothing if the peer has not dealt with earlier offers.
  std::optional<Pieces> offer(int peer, const shm::Envelope& envelope, int64_t bytes);
  [[nodiscard]] bool is_accepted(int peer) const { return receivers_.at(peer).is_accepted; }
  void conclude(int peer, bool confirms);
  /// No match message may follow a really empty one with its envelope, since the receiver could not tell them apart.
  void note_empty(const shm::Envelope& envelope) { empties_.set(place_of(envelope)); }
  [[nodiscard]] bool has_had_empty(const shm::Envelope& envelope) const { return empties_.test(place_of(envelope)); }

  /// For a receive that an offer may come for.
  void expect_offers() { expects_offers_ = true; }
  /// Takes in what the peers have said.
  void read();
  /// Call `post_all` before this rank stops polling.
  void accept_offers() {
    if (expects_offers_) read_and_accept();
  }
  /// The accepted messages then arrive whatever this rank does next.
  void post_all() {
    if (!accepted_.empty()) post_and_forget();
  }
  [[nodiscard]] bool has_accepted() const { return !accepted_.empty(); }
  /// The earliest accepted message with this envelope that no receive has claimed, or null.
  [[nodiscard]] std::shared_ptr<IncomingPieces> first_unclaimed(const shm::Envelope& envelope) const;
  /// The envelopes of the confirmed messages that no receive has claimed.
  [[nodiscard]] std::vector<shm::Envelope> unclaimed() const;

 private:
  struct Notice {
    enum class Kind { offer, accept, confirm, withdraw } kind;
    Pieces pieces;
    shm::Envelope envelope;
  };
  struct Unread {
    Notice notice;
    MPI_Request request;
  };
  struct Receiver {
    int tag = 0;
    bool has_open_offer = false;
    bool is_accepted = false;
  };

  [[nodiscard]] size_t place_of(const shm::Envelope& envelope) const {
    return shm::Envelope::Hash{}(envelope) % empties_.size();
  }
  void tell(int peer, const Notice& notice);
  size_t count_unread(int peer);
  void take(int peer, const Notice& notice);
  void read_and_accept();
  void post_and_forget();
  void close();

  std::optional<MPI_Comm> comm_;
  int64_t piece_bytes_ = 0;
  std::map<int, std::list<Unread>> unread_;
  std::map<int, Receiver> receivers_;
  std::bitset<65536> empties_;
  bool expects_offers_ = false;
  /// A sender has one open offer at a time.
  std::map<int, Notice> offers_;
  std::vector<std::shared_ptr<IncomingPieces>> accepted_;
};

}  // namespace gpurun::pmpi
