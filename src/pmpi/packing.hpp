#pragma once

#include "pmpi/host_buffers.hpp"

/// MPI_Pack and MPI_Unpack. `representation` is null but for the external forms.
namespace gpurun::pmpi {

/// The most bytes that packed elements take.
inline int64_t packed_size(const char* representation, MPI_Count count, MPI_Datatype type) {
  MPI_Aint external = 0;
  if (representation != nullptr) check(real.Pack_external_size(representation, 1, type, &external));
  return representation != nullptr ? count * external : bytes_of(count, type);
}

/// Stages only the part of a packed buffer that the call can reach, and gives the MPI a position within that.
template <class Pointer, class Size>
class PackedWindow {
 public:
  PackedWindow(Pointer& packed, Size& size, Size*& position, int64_t reach, Use use) {
    if (position == nullptr || *position < 0 || *position > size) return;
    const Size length = static_cast<Size>(std::min<int64_t>(size - *position, reach));
    Pointer start = reinterpret_cast<Pointer>(reinterpret_cast<device::Address>(packed) + *position);
    MPI_Datatype bytes = MPI_BYTE;
    buffers_.stage(start, length, bytes, use);
    if (buffers_.empty()) return;
    buffers_.fetch();
    packed = start;
    size = length;
    outer_ = std::exchange(position, &inner_);
    argument_ = &position;
  }

  /// Gives the program its position back.
  void finish() {
    if (outer_ == nullptr) return;
    buffers_.store_and_wait(inner_);
    *outer_ += inner_;
    *argument_ = outer_;
  }

 private:
  HostBuffers buffers_{MPI_COMM_NULL};
  Size inner_ = 0;
  Size* outer_ = nullptr;
  Size** argument_ = nullptr;
};

template <class Size>
int pack(const char* representation, const void*& buffer, MPI_Count count, MPI_Datatype& type, void*& packed,
         Size& size, Size*& position, Proceed proceed) {
  if (device::loaded_driver() == nullptr || bytes_of(count, type) <= 0) return proceed();
  PackedWindow window(packed, size, position, packed_size(representation, count, type), Use::written);
  HostBuffers elements(MPI_COMM_NULL);
  elements.stage(buffer, count, type, Use::read, representation != nullptr ? Shape::typed : Shape::packed);
  elements.fetch();
  const int code = proceed();
  window.finish();
  return code;
}

template <class Size>
int unpack(const char* representation, void*& buffer, MPI_Count count, MPI_Datatype& type, const void*& packed,
           Size& size, Size*& position, Proceed proceed) {
  if (device::loaded_driver() == nullptr || position == nullptr || bytes_of(count, type) <= 0) return proceed();
  const int64_t reach = packed_size(representation, count, type);
  const Use use = size - *position >= reach ? Use::written : Use::both;
  PackedWindow window(packed, size, position, reach, Use::read);
  HostBuffers elements(MPI_COMM_NULL);
  elements.stage(buffer, count, type, use, representation != nullptr ? Shape::typed : Shape::packed);
  elements.fetch();
  const int code = proceed();
  window.finish();
  if (code == MPI_SUCCESS || use == Use::both) elements.store_and_wait();
  return code;
}

}  // namespace gpurun::pmpi
