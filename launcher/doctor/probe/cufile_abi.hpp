#pragma once

#include <sys/types.h>

#include <cstddef>
#include <ctime>

/// The part of cuFile's interface that the probe uses. Many toolkit packages leave its header out.
namespace gpurun::cufile {

struct Status {
  int error;
  int cuda_error;
};

struct Properties {
  /// Of nvidia-fs; 0 without it.
  unsigned major_version;
  unsigned minor_version;
  std::size_t poll_threshold;
  std::size_t largest_direct_io;
  unsigned supported;
  /// The fields that follow, and room for those of later versions.
  unsigned rest[64];
};

/// In `Properties::supported`: NVMe through the kernel's own peer-to-peer DMA, which needs no nvidia-fs.
inline constexpr unsigned nvme_p2p_bit = 1U << 11;
inline constexpr int force_compat_mode_parameter = 2;
inline constexpr int batch_complete = 0x10;

struct Description {
  int type = 1;
  alignas(void*) int descriptor = -1;
  const void* operations = nullptr;
};

struct BatchRead {
  int mode = 1;
  void* buffer = nullptr;
  off_t file_offset = 0;
  off_t buffer_offset = 0;
  std::size_t size = 0;
  void* handle = nullptr;
  int opcode = 0;
  void* cookie = nullptr;
};

struct BatchEvent {
  void* cookie;
  int status;
  ssize_t result;
};

extern "C" {
Status cuFileDriverOpen();
Status cuFileDriverGetProperties(Properties* properties);
Status cuFileGetParameterBool(int parameter, bool* value);
Status cuFileHandleRegister(void** handle, Description* description);
ssize_t cuFileRead(void* handle, void* buffer, std::size_t size, off_t file_offset, off_t buffer_offset);
Status cuFileBatchIOSetUp(void** batch, unsigned count);
Status cuFileBatchIOSubmit(void* batch, unsigned count, BatchRead* reads, unsigned flags);
Status cuFileBatchIOGetStatus(void* batch, unsigned least, unsigned* count, BatchEvent* events, timespec* limit);
}

}  // namespace gpurun::cufile
