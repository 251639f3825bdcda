#pragma once

#include <array>
#include <memory>

#include "pmpi/operation.hpp"

namespace gpurun::pmpi {

/// What a completion call does with a request: wait for it, free it if it is complete, or only look.
enum class Ask { wait, test, peek };

/// An array that is on the stack if it is short.
template <class Value>
class ShortArray {
 public:
  explicit ShortArray(int count) : large_(count > inline_count ? new Value[count] : nullptr) {}

  Value* data() { return large_ ? large_.get() : small_.data(); }
  Value& operator[](int index) { return data()[index]; }

 private:
  static constexpr int inline_count = 32;

  std::array<Value, inline_count> small_;
  std::unique_ptr<Value[]> large_;
};

/// The requests of one completion call. The MPI is asked about their `shadows`, and then told of none that
/// gpurun has not finished with. Use it within an Exclusive.
class Batch {
 public:
  Batch(Ask ask, int count, MPI_Request* requests);

  [[nodiscard]] bool tracked() const { return tracked_; }
  /// False if it is safe, and no slower, to block in the MPI.
  [[nodiscard]] bool must_poll() const;

  /// The requests to give to the MPI. One that gpurun still works on is MPI_REQUEST_NULL there.
  MPI_Request* shadows();
  [[nodiscard]] bool any_hidden() const { return hidden_; }

  /// Notes that the MPI has completed a request.
  void completed(int index, MPI_Status& status, bool failed);
  /// Finishes the completed requests and updates the program's handles. Gives the first error of gpurun's finding,
  /// which is also in that request's status, and has not been raised.
  int conclude(int code);
  /// The same, for a batch of one request that the MPI has completed by way of `shadow`.
  int conclude_one(MPI_Request shadow, MPI_Status& status, int code);
  [[nodiscard]] int raise(int error) const { return Blame::comm(blamed_).raise(error); }

 private:
  struct Entry {
    Operation* operation;
    MPI_Status* status;
    bool failed;
    bool hidden;
  };

  void copy_results();

  Ask ask_;
  int count_;
  MPI_Request* requests_;
  ShortArray<Entry> entries_;
  ShortArray<MPI_Request> shadows_;
  bool tracked_ = false;
  bool waits_on_gpurun_ = false;
  int staged_receives_ = 0;
  bool hidden_ = false;
  MPI_Comm blamed_{};
};

/// MPI_Test, within an Exclusive, for a request that gpurun itself holds.
int test_held(MPI_Request& request, int& complete);

}  // namespace gpurun::pmpi
