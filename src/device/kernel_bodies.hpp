#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define GPURUN_DEVICE_CODE __host__ __device__ inline
#else
#define GPURUN_DEVICE_CODE inline
#endif

/// What each kernel does for one index. `at(address, bytes)` gives the pointer for an address, so that
/// the same code runs on the GPU and in the stand-in driver.
namespace gpurun::device {

/// `rows` pieces of `length` bytes, `stride` apart. They start at byte `packed` of a packed element.
struct Run {
  int64_t offset;
  int64_t length;
  int64_t rows;
  int64_t stride;
  int64_t packed;

  bool operator==(const Run& other) const {
    return offset == other.offset && length == other.length && rows == other.rows && stride == other.stride &&
           packed == other.packed;
  }
};

/// Moves `units` of `unit` bytes between elements at `base` and packed memory, from packed byte `first` on.
struct PackJob {
  static constexpr int inline_runs = 8;

  uint64_t base;
  uint64_t packed;
  int64_t first;
  int64_t units;
  int64_t element_size;
  int64_t element_extent;
  int64_t run_count;
  /// The address of the runs, where there are too many for `runs`.
  uint64_t run_table;
  Run runs[inline_runs];
  int unit;
  bool unpack;
};

/// What a kernel writes when all of it is done, unless `flag` is zero.
struct Signal {
  uint64_t flag;
  uint32_t ticket;
  /// The address of a Gate, for a kernel that can be revoked until it starts.
  uint64_t gate;
};

/// Tickets in device memory. A block writes `started` and then reads `revoked`, and the host does the reverse, so one
/// sees the other.
struct Gate {
  uint32_t started;
  /// Twice, since only a copy of two rows is sure to go to a copy engine.
  uint32_t revoked[2];
  /// Some block has done nothing.
  uint32_t skipped;
  uint32_t blocks_done;
};

template <class Fence>
GPURUN_DEVICE_CODE bool enter(volatile Gate& gate, uint32_t ticket, Fence fence) {
  gate.started = ticket;
  fence();
  if (gate.revoked[0] != ticket) return true;
  gate.skipped = ticket;
  return false;
}

struct CopyJob {
  static constexpr int most_copies = 32;

  uint64_t sources[most_copies];
  uint64_t destinations[most_copies];
  int64_t bytes[most_copies];
  int copies;
  /// They advance together, which suits copies from one source. Memory is quicker for others one after another.
  bool side_by_side;
  Signal signal;
};

/// A launch takes half a microsecond less with so few arguments.
struct LoneCopyJob {
  uint64_t source;
  uint64_t destination;
  int64_t units;
  int unit;
  Signal signal;
};

/// Rows of `length` bytes, in planes of `rows` each.
struct Box {
  uint64_t start;
  uint32_t length;
  uint32_t rows;
  int64_t row_stride;
  int64_t plane_stride;
};

struct BoxJob {
  static constexpr int most_copies = 32;

  struct Copy {
    Box box;
    uint64_t packed;
    uint32_t units;
    uint8_t unit;
    bool unpack;
  };

  Copy copies[most_copies];
  int count;
  Signal signal;
};

/// The widest unit, of 16 bytes at most, that divides all the numbers that were or-ed into `bits`.
GPURUN_DEVICE_CODE int widest_unit(uint64_t bits) {
  bits |= 16;
  return static_cast<int>(bits & (~bits + 1));
}

GPURUN_DEVICE_CODE int unit_of(const CopyJob& job, int copy) {
  return widest_unit(job.sources[copy] | job.destinations[copy] | job.bytes[copy]);
}

template <class Value, int Lanes>
struct alignas(sizeof(Value) * Lanes) Vector {
  Value lane[Lanes];
};

template <class Unit, class At>
GPURUN_DEVICE_CODE void move_as(uint64_t to, uint64_t from, At& at) {
  *static_cast<Unit*>(at(to, sizeof(Unit))) = *static_cast<const Unit*>(at(from, sizeof(Unit)));
}

template <class At>
GPURUN_DEVICE_CODE void move_unit(uint64_t to, uint64_t from, int unit, At& at) {
  switch (unit) {
    case 16:
      return move_as<Vector<uint64_t, 2>>(to, from, at);
    case 8:
      return move_as<uint64_t>(to, from, at);
    case 4:
      return move_as<uint32_t>(to, from, at);
    case 2:
      return move_as<uint16_t>(to, from, at);
    default:
      return move_as<uint8_t>(to, from, at);
  }
}

template <class At>
GPURUN_DEVICE_CODE void pack_one(const PackJob& job, int64_t index, At& at) {
  const Run* runs = job.run_count <= PackJob::inline_runs
                        ? job.runs
                        : static_cast<const Run*>(at(job.run_table, job.run_count * sizeof(Run)));
  const int64_t position = job.first + index * job.unit;
  const int64_t within = position % job.element_size;
  int64_t low = 0;
  for (int64_t high = job.run_count; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    (runs[middle].packed <= within ? low : high) = middle;
  }
  const Run run = runs[low];
  const int64_t in_run = within - run.packed;
  const uint64_t spread = job.base + position / job.element_size * job.element_extent + run.offset +
                          in_run / run.length * run.stride + in_run % run.length;
  const uint64_t packed = job.packed + index * job.unit;
  move_unit(job.unpack ? spread : packed, job.unpack ? packed : spread, job.unit, at);
}

/// `offset` is a multiple of the copy's unit.
template <class At>
GPURUN_DEVICE_CODE void copy_one(const CopyJob& job, int copy, int64_t offset, At& at) {
  move_unit(job.destinations[copy] + offset, job.sources[copy] + offset, unit_of(job, copy), at);
}

template <class At>
GPURUN_DEVICE_CODE void copy_one(const LoneCopyJob& job, int64_t index, At& at) {
  move_unit(job.destination + index * job.unit, job.source + index * job.unit, job.unit, at);
}

template <class At>
GPURUN_DEVICE_CODE void copy_one(const BoxJob::Copy& copy, uint32_t index, At& at) {
  const Box& box = copy.box;
  const uint32_t position = index * copy.unit;
  const uint32_t row = position / box.length;
  const uint64_t spread =
      box.start + row / box.rows * box.plane_stride + row % box.rows * box.row_stride + position % box.length;
  const uint64_t packed = copy.packed + position;
  move_unit(copy.unpack ? spread : packed, copy.unpack ? packed : spread, copy.unit, at);
}

}  // namespace gpurun::device
