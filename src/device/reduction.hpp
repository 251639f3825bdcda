#pragma once

#include <cstring>
#include <type_traits>

#include "device/kernel_bodies.hpp"

/// What a reduction does for one index. The GPU and the CPU run this same code, and so give the same bits.
namespace gpurun::device {

constexpr int most_group_members = 64;

/// On a pair of a value and an index, `minimum` and `maximum` are MPI's MINLOC and MAXLOC.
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
  bit_xor,
};

// clang-format off
enum class Number : int {
  i8, u8, i16, u16, i32, u32, i64, u64, f16, f32, f64, c32, c64, i16_i32, i32_i32, i64_i32, f32_i32, f64_i32, f32_f32, f64_f64,
};
// clang-format on

/// IEEE 754's binary16.
struct Half {
  uint16_t bits;
};

template <class Real>
struct Complex {
  Real real;
  Real imaginary;
};

template <class Value, class Index>
struct Pair {
  Value value;
  Index index;
};

/// Calls `use` with a value of the type that `number` stands for.
template <class Use>
GPURUN_DEVICE_CODE auto with_type_of(Number number, Use use) {
  // clang-format off
  switch (number) {
    case Number::i8: return use(int8_t{});
    case Number::u8: return use(uint8_t{});
    case Number::i16: return use(int16_t{});
    case Number::u16: return use(uint16_t{});
    case Number::i32: return use(int32_t{});
    case Number::u32: return use(uint32_t{});
    case Number::i64: return use(int64_t{});
    case Number::u64: return use(uint64_t{});
    case Number::f16: return use(Half{});
    case Number::f32: return use(float{});
    case Number::f64: return use(double{});
    case Number::c32: return use(Complex<float>{});
    case Number::c64: return use(Complex<double>{});
    case Number::i16_i32: return use(Pair<int16_t, int32_t>{});
    case Number::i32_i32: return use(Pair<int32_t, int32_t>{});
    case Number::i64_i32: return use(Pair<int64_t, int32_t>{});
    case Number::f32_i32: return use(Pair<float, int32_t>{});
    case Number::f64_i32: return use(Pair<double, int32_t>{});
    case Number::f32_f32: return use(Pair<float, float>{});
    default: return use(Pair<double, double>{});
  }
  // clang-format on
}

struct Reduction {
  Operator op;
  Number number;

  /// From one number to the next.
  [[nodiscard]] GPURUN_DEVICE_CODE int64_t extent() const {
    return with_type_of(number, [](auto value) -> int64_t { return sizeof value; });
  }
  [[nodiscard]] GPURUN_DEVICE_CODE int64_t alignment() const {
    return with_type_of(number, [](auto value) -> int64_t { return alignof(decltype(value)); });
  }
  /// Its numbers have padding, which is not to be written.
  [[nodiscard]] bool has_gaps() const {
    return number == Number::i16_i32 || number == Number::i64_i32 || number == Number::f64_i32;
  }
  [[nodiscard]] bool depends_on_order() const { return number >= Number::f16 && number <= Number::c64; }
  bool operator==(const Reduction& other) const { return op == other.op && number == other.number; }
};

/// Combines all inputs, in their order, into every output. An output may be one of the inputs.
template <int Members>
struct ReduceJobFor {
  static constexpr int most_members = Members;

  uint64_t inputs[Members];
  uint64_t outputs[Members];
  int input_count;
  int output_count;
  Reduction reduction;
  /// Each index stands for 16 bytes of numbers if true, and for one number otherwise.
  bool wide;
  int64_t count;
  Signal signal;
};

using ReduceJob = ReduceJobFor<most_group_members>;
/// For the commonest case, a sum of floats or doubles. Its kernels and arguments are short, so they start sooner.
using SumJob = ReduceJobFor<8>;

template <class To, class From>
GPURUN_DEVICE_CODE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

GPURUN_DEVICE_CODE float widen(Half half) {
  const uint32_t magnitude = uint32_t{half.bits & 0x7fffU} << 13;
  const float value =
      magnitude >= 0x7c00U << 13 ? same_bits<float>(magnitude | 0x7f800000U) : same_bits<float>(magnitude) * 0x1p112F;
  return (half.bits & 0x8000U) != 0 ? -value : value;
}

/// Rounds to the nearest, and a tie to the even one.
GPURUN_DEVICE_CODE Half narrow(float value) {
  const uint32_t sign = same_bits<uint32_t>(value) >> 16 & 0x8000U;
  const uint32_t bits = same_bits<uint32_t>(value) & 0x7fffffffU;
  uint32_t result = (bits - (112U << 23) + 0xfffU + (bits >> 13 & 1)) >> 13;
  if (bits >= 143U << 23) result = bits > 0x7f800000U ? 0x7e00U : 0x7c00U;
  // Beside a half, a float's last place is the smallest subnormal's.
  if (bits < 113U << 23) result = same_bits<uint32_t>(same_bits<float>(bits) + 0.5F) - same_bits<uint32_t>(0.5F);
  return {static_cast<uint16_t>(sign | result)};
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
    // clang-format off
    switch (op) {
      case Operator::sum: return static_cast<Value>(one + other);
      case Operator::product: return static_cast<Value>(one * other);
      case Operator::logical_and: return one != 0 && other != 0;
      case Operator::logical_or: return one != 0 || other != 0;
      case Operator::logical_xor: return (one != 0) != (other != 0);
      case Operator::bit_and: return static_cast<Value>(one & other);
      case Operator::bit_or: return static_cast<Value>(one | other);
      default: return static_cast<Value>(one ^ other);
    }
    // clang-format on
  }
}

GPURUN_DEVICE_CODE Half combine(Operator op, Half left, Half right) {
  return narrow(combine(op, widen(left), widen(right)));
}

template <class Real>
GPURUN_DEVICE_CODE Complex<Real> combine(Operator op, Complex<Real> left, Complex<Real> right) {
  if (op == Operator::sum) return {left.real + right.real, left.imaginary + right.imaginary};
  return {left.real * right.real - left.imaginary * right.imaginary,
          left.real * right.imaginary + left.imaginary * right.real};
}

template <class Value, class Index>
GPURUN_DEVICE_CODE Pair<Value, Index> combine(Operator op, Pair<Value, Index> left, Pair<Value, Index> right) {
  if (left.value == right.value) return right.index < left.index ? right : left;
  return (op == Operator::minimum ? right.value < left.value : right.value > left.value) ? right : left;
}

template <class Value, class At>
GPURUN_DEVICE_CODE void load(Value& value, uint64_t address, At& at) {
  value = *static_cast<const Value*>(at(address, alignof(Value)));
}
template <class Value, class At>
GPURUN_DEVICE_CODE void store(const Value& value, uint64_t address, At& at) {
  *static_cast<Value*>(at(address, alignof(Value))) = value;
}

// A buffer may end before its last pair's padding.
template <class Value, class Index, class At>
GPURUN_DEVICE_CODE void load(Vector<Pair<Value, Index>, 1>& pair, uint64_t address, At& at) {
  load(pair.lane[0].value, address, at);
  load(pair.lane[0].index, address + sizeof pair / 2, at);
}
template <class Value, class Index, class At>
GPURUN_DEVICE_CODE void store(const Vector<Pair<Value, Index>, 1>& pair, uint64_t address, At& at) {
  store(pair.lane[0].value, address, at);
  store(pair.lane[0].index, address + sizeof pair / 2, at);
}

/// One number, which unlike a Vector needs no more than its own alignment.
template <class Value>
struct Single {
  Value lane[1];
};

template <class Values, class Job, class At>
GPURUN_DEVICE_CODE void reduce_lanes(const Job& job, Operator op, int64_t index, At& at) {
  const int64_t offset = index * sizeof(Values);
  Values result;
  load(result, job.inputs[0] + offset, at);
  for (int input = 1; input < job.input_count; ++input) {
    Values next;
    load(next, job.inputs[input] + offset, at);
    for (size_t lane = 0; lane < sizeof next / sizeof next.lane[0]; ++lane)
      result.lane[lane] = combine(op, result.lane[lane], next.lane[lane]);
  }
  for (int output = 0; output < job.output_count; ++output) store(result, job.outputs[output] + offset, at);
}

template <class Value, class Job, class At>
GPURUN_DEVICE_CODE void reduce_as(Value, const Job& job, Operator op, int64_t index, At& at) {
  if (job.wide) return reduce_lanes<Vector<Value, 16 / sizeof(Value)>>(job, op, index, at);
  reduce_lanes<Single<Value>>(job, op, index, at);
}

template <class Value, class Index, class At>
GPURUN_DEVICE_CODE void reduce_as(Pair<Value, Index>, const ReduceJob& job, Operator op, int64_t index, At& at) {
  reduce_lanes<Vector<Pair<Value, Index>, 1>>(job, op, index, at);
}

/// Does the indexes from `first` on, `step` apart.
template <class At>
GPURUN_DEVICE_CODE void reduce_each(const ReduceJob& job, int64_t first, int64_t step, At& at) {
  with_type_of(job.reduction.number, [&](auto type) {
    for (int64_t index = first; index < job.count; index += step) reduce_as(type, job, job.reduction.op, index, at);
  });
}

template <class Value, class Job, class At>
GPURUN_DEVICE_CODE void sum_each(const Job& job, int64_t first, int64_t step, At& at) {
  for (int64_t index = first; index < job.count; index += step) reduce_as(Value{}, job, Operator::sum, index, at);
}

}  // namespace gpurun::device
