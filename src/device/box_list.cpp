#include "device/box_list.hpp"

namespace gpurun::device {

void BoxList::add(const Box& box, Address packed, int64_t bytes, bool unpack) {
  if (job_.count == BoxJob::most_copies) queue_rest();
  const int unit = widest_unit(box.start | box.length | box.row_stride | box.plane_stride | packed | bytes);
  job_.copies[job_.count++] = {box, packed, static_cast<uint32_t>(bytes / unit), static_cast<uint8_t>(unit), unpack};
}

void BoxList::queue_rest() {
  kernels_.queue(job_, stream_);
  job_.count = 0;
}

}  // namespace gpurun::device
