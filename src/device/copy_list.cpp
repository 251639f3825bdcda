#include "device/copy_list.hpp"

namespace gpurun::device {

void CopyList::add(Address to, Address from, int64_t bytes) {
  if (to == from || bytes == 0) return;
  if (job_.copies == CopyJob::most_copies || bytes != job_.units * job_.unit) {
    kernels_.queue(job_);
    job_.copies = 0;
    address_bits_ = 0;
  }
  job_.sources[job_.copies] = from;
  job_.destinations[job_.copies++] = to;
  address_bits_ |= to | from;
  job_.unit = widest_unit(address_bits_ | bytes);
  job_.units = bytes / job_.unit;
}

}  // namespace gpurun::device
