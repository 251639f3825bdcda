// Device memory for the Fortran program.
#include "programs/buffers/gpu.hpp"

extern "C" void* new_ints(int count, int first) {
  std::vector<int> values(count);
  for (int& value : values) value = first++;
  const auto* memory = new gpu::Memory(gpu::Kind::plain, count * sizeof(int));
  memory->write(values);
  return memory->data();
}

extern "C" int ints_count_from(void* address, int count, int first) {
  std::vector<int> values(count);
  gpu::select(gpu::own());
  GPU_CALL(cuMemcpyDtoH, values.data(), reinterpret_cast<CUdeviceptr>(address), count * sizeof(int));
  for (const int value : values) {
    if (value != first++) return 0;
  }
  return 1;
}
