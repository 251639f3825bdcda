#pragma once

#include <cstdint>
#include <type_traits>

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
};

constexpr int most_group_members = 32;

enum class Operator : int {
  sum,
  product,
  minimum,
  maximum,
  logical_and,
  logical_or,
  logical_xor,
  bit_and,
  bit_or,
  bit_xor
};
enum class Number : int { i8, u8, i16, u16, i32, u32, i64, u64, f32, f64 };

/// Combines all inputs, in their order, into every output. An output may be one of the inputs.
struct ReduceJob {
  uint64_t inputs[most_group_members];
  uint64_t outputs[most_group_members];
  int members;
  Operator op;
  Number number;
  /// Each index stands for 16 bytes of numbers if true, and for one number otherwise.
  bool wide;
  int64_t count;
  Signal signal;
};

/// Copies of one size.
struct CopyJob {
  static constexpr int most_copies = 32;

  uint64_t sources[most_copies];
  uint64_t destinations[most_copies];
  int copies;
  int unit;
  int64_t units;
  /// They advance together, which suits copies from one source. Memory is quicker for others one after another.
  bool side_by_side;
  Signal signal;
};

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

template <class Value>
GPURUN_DEVICE_CODE Value combine(Operator op, Value left, Value right) {
  if (op == Operator::minimum) return right < left ? right : left;
  if (op == Operator::maximum) return right > left ? right : left;
  if constexpr (std::is_floating_point<Value>::value) {
    return op == Operator::sum ? left + right : left * right;
  } else {
    // Unsigned, so that overflow wraps around.
    using Bits = typename std::conditional<sizeof(Value) == 8, uint64_t, uint32_t>::type;
    const auto one = static_cast<Bits>(left);     // NOLINT(bugprone-signed-char-misuse): a number
    const auto other = static_cast<Bits>(right);  // NOLINT(bugprone-signed-char-misuse)
    switch (op) {
      case Operator::sum:
        return static_cast<Value>(one + other);
      case Operator::product:
        return static_cast<Value>(one * other);
      case Operator::logical_and:
        return one != 0 && other != 0;
      case Operator::logical_or:
        return one != 0 || other != 0;
      case Operator::logical_xor:
        return (one != 0) != (other != 0);
      case Operator::bit_and:
        return static_cast<Value>(one & other);
      case Operator::bit_or:
        return static_cast<Value>(one | other);
      default:
        return static_cast<Value>(one ^ other);
    }
  }
}

template <class Value, int Lanes, class At>
GPURUN_DEVICE_CODE void reduce_lanes(const ReduceJob& job, int64_t index, At& at) {
  using Values = Vector<Value, Lanes>;
  const int64_t offset = index * sizeof(Values);
  Values result = *static_cast<const Values*>(at(job.inputs[0] + offset, sizeof(Values)));
  for (int member = 1; member < job.members; ++member) {
    const Values next = *static_cast<const Values*>(at(job.inputs[member] + offset, sizeof(Values)));
    for (int lane = 0; lane < Lanes; ++lane) result.lane[lane] = combine(job.op, result.lane[lane], next.lane[lane]);
  }
  for (int member = 0; member < job.members; ++member) {
    *static_cast<Values*>(at(job.outputs[member] + offset, sizeof(Values))) = result;
  }
}

template <class Value, class At>
GPURUN_DEVICE_CODE void reduce_as(const ReduceJob& job, int64_t index, At& at) {
  if (job.wide) return reduce_lanes<Value, 16 / sizeof(Value)>(job, index, at);
  reduce_lanes<Value, 1>(job, index, at);
}

template <class At>
GPURUN_DEVICE_CODE void reduce_one(const ReduceJob& job, int64_t index, At& at) {
  switch (job.number) {
    case Number::i8:
      return reduce_as<int8_t>(job, index, at);
    case Number::u8:
      return reduce_as<uint8_t>(job, index, at);
    case Number::i16:
      return reduce_as<int16_t>(job, index, at);
    case Number::u16:
      return reduce_as<uint16_t>(job, index, at);
    case Number::i32:
      return reduce_as<int32_t>(job, index, at);
    case Number::u32:
      return reduce_as<uint32_t>(job, index, at);
    case Number::i64:
      return reduce_as<int64_t>(job, index, at);
    case Number::u64:
      return reduce_as<uint64_t>(job, index, at);
    case Number::f32:
      return reduce_as<float>(job, index, at);
    case Number::f64:
      return reduce_as<double>(job, index, at);
  }
}

template <class At>
GPURUN_DEVICE_CODE void copy_one(const CopyJob& job, int copy, int64_t index, At& at) {
  move_unit(job.destinations[copy] + index * job.unit, job.sources[copy] + index * job.unit, job.unit, at);
}

}  // namespace gpurun::device
