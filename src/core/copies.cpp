#include "core/copies.hpp"

#include <cstring>
#include <numeric>

#include "device/finish_flag.hpp"
#include "device/kernels.hpp"
#include "shm/node.hpp"

namespace gpurun::core {
namespace {

using device::Rows;

// The driver gives host-to-device copies up to this size to the compute engine.
constexpr int64_t inline_copy_limit = int64_t{64} << 10;
constexpr int64_t scratch_bytes = int64_t{16} << 20;

Rows spread_rows(const Region& region, const Strip& strip) {
  return {region.base + strip.spread_offset, strip.spread_stride};
}
Rows packed_rows(Packed packed, const Strip& strip) {
  return {packed.address + strip.packed_offset, strip.packed_stride};
}

// On a GPU that processes share, the compute engine is theirs in turns, and a turn takes 150 us to come.
// A copy of two rows always goes to a copy engine, which has no turns.
void copy_stretch(Address to, Address from, int64_t bytes, bool from_host, const Context& context) {
  const int64_t half = bytes / 2;
  const bool avoids_a_turn = from_host && !context.under_mps() && bytes >= 2 && bytes <= inline_copy_limit;
  if (!avoids_a_turn || !context.copy_rows({to, half}, {from, half}, half, 2)) return context.copy(to, from, bytes);
  if (bytes % 2 != 0) copy_stretch(to + bytes - 2, from + bytes - 2, 2, true, context);
}

void copy_each_row(Rows to, Rows from, const Strip& strip, bool from_host, const Context& context) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    copy_stretch(to.start + row * to.stride, from.start + row * from.stride, strip.length, from_host, context);
  }
}

void copy_rows(Rows to, Rows from, const Strip& strip, bool from_host, const Context& context) {
  // The driver also turns down rows that are too far apart, or lie in several allocations.
  const bool regular = strip.rows > 1 && std::min(to.stride, from.stride) >= strip.length;
  if (regular && context.copy_rows(to, from, strip.length, strip.rows)) return;
  copy_each_row(to, from, strip, from_host, context);
}

void copy_rows_on_host(Rows to, Rows from, const Strip& strip) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    std::memcpy(reinterpret_cast<void*>(to.start + row * to.stride),
                reinterpret_cast<const void*>(from.start + row * from.stride), strip.length);
  }
}

// Copy engines take a few microseconds a call and some nanoseconds a row; a kernel takes about two calls' time,
// or a turn on a shared GPU.
bool kernel_is_quicker(const Region& region, int64_t first, int64_t bytes) {
  constexpr int64_t rows_worth_a_call = 256;
  constexpr int64_t wide_row = 512;
  int64_t calls = 0;
  region.layout->for_each_strip(first, bytes, [&](const Strip& strip) {
    const bool regular = strip.spread_stride >= strip.length;
    calls += !regular ? strip.rows : 1 + (strip.length < wide_row ? strip.rows / rows_worth_a_call : 0);
  });
  return calls > (shm::Node::time_sliced(*region.context) ? 40 : 4);
}

void move_by_kernel(const device::Kernels& kernels, const Region& region, Packed packed, int64_t first, int64_t bytes,
                    bool unpack) {
  Context& context = *region.context;
  const std::vector<Run>& runs = region.layout->runs();
  device::PackJob job{.base = region.base,
                      .element_size = region.layout->size(),
                      .element_extent = region.layout->extent(),
                      .run_count = std::ssize(runs),
                      .unpack = unpack};
  const auto direct = packed.context != nullptr ? packed.address : Context::reach_pinned(packed.address);
  const bool reachable = direct.has_value();
  const int64_t bounce_bytes = reachable ? 0 : std::min((bytes + 15) / 16 * 16, scratch_bytes);
  const size_t table_bytes = job.run_count > device::PackJob::inline_runs ? runs.size() * sizeof(Run) : 0;

  const std::scoped_lock lock(context.scratch_mutex);
  const Address bounce = context.scratch(bounce_bytes + table_bytes);
  if (table_bytes == 0) {
    std::ranges::copy(runs, job.runs);
  } else {
    job.run_table = bounce + bounce_bytes;
    context.copy(job.run_table, reinterpret_cast<Address>(runs.data()), table_bytes);
  }
  job.packed = direct.value_or(bounce);
  job.unit = device::widest_unit(region.base | job.packed | region.layout->alignment_bits() | first | bytes);
  for (int64_t done = 0; done < bytes; done += job.units * job.unit) {
    const int64_t piece = reachable ? bytes : std::min(bounce_bytes, bytes - done);
    job.first = first + done;
    job.units = piece / job.unit;
    if (!reachable && unpack) context.copy(bounce, packed.address + done, piece);
    kernels.queue(job);
    if (!reachable && !unpack) context.copy(packed.address + done, bounce, piece);
  }
}

/// Sets how many indexes the job has. What whole vectors leave over is a job of its own.
std::optional<device::ReduceJob> split_off_tail(device::ReduceJob& job, int64_t bytes) {
  const auto inputs = std::span(job.inputs).first(job.input_count);
  const auto outputs = std::span(job.outputs).first(job.output_count);
  const uint64_t bits = std::reduce(inputs.begin(), inputs.end(), uint64_t{0}, std::bit_or()) |
                        std::reduce(outputs.begin(), outputs.end(), uint64_t{0}, std::bit_or());
  const int64_t extent = job.reduction.extent();
  // A second launch for the tail is not worth it for a few numbers.
  job.wide = job.reduction.number < device::Number::i16_i32 && bits % 16 == 0 && (bytes % 16 == 0 || bytes > 1 << 20);
  job.count = job.wide ? bytes / 16 : (bytes + extent - 1) / extent;
  if (!job.wide || bytes % 16 == 0) return std::nullopt;
  device::ReduceJob tail = job;
  tail.wide = false;
  tail.count = bytes % 16 / extent;
  for (uint64_t& address : tail.inputs) address += job.count * 16;
  for (uint64_t& address : tail.outputs) address += job.count * 16;
  return tail;
}

constexpr auto in_host_memory = [](uint64_t address, size_t) { return reinterpret_cast<void*>(address); };

// With the operator known, the compiler adds a vector at a time.
template <class Value>
[[gnu::flatten]] void sum_on_host(const device::ReduceJob& job) {
  device::sum_each<Value>(job, 0, 1, in_host_memory);
}

}  // namespace

Copies::~Copies() {
  try {
    wait();
  } catch (const device::DriverError&) {  // The first failure is already on its way to the caller.
  }
}

void Copies::move(const Region& region, Packed packed, int64_t first, int64_t bytes, bool unpack) {
  const auto each_strip = [&](auto copy) {
    region.layout->for_each_strip(first, bytes, [&](const Strip& strip) {
      const Rows spread = spread_rows(region, strip);
      const Rows stretch = packed_rows(packed, strip);
      copy(unpack ? spread : stretch, unpack ? stretch : spread, strip);
    });
  };
  Context* context = region.context != nullptr ? region.context : packed.context;
  if (context == nullptr || bytes == 0) return each_strip(copy_rows_on_host);

  const bool is_within_gpu = region.context == packed.context && !packed.is_far;
  if (is_within_gpu && region.dense()) {
    const Address spread = region.lowest() + first;
    if (add_to_list(unpack ? spread : packed.address, unpack ? packed.address : spread, bytes, *context)) return;
  } else if (is_within_gpu && first == 0) {
    if (const auto box = region.short_box(); box && open(boxes_, *context))
      return boxes_->add(*box, packed.address, bytes, unpack);
  }
  note_busy(*context);
  const Context::Scope scope(*context);
  if (region.context != nullptr && region.one_context && !region.dense() && kernel_is_quicker(region, first, bytes)) {
    if (const auto* kernels = device::Kernels::in(*context))
      return move_by_kernel(*kernels, region, packed, first, bytes, unpack);
  }
  const bool from_host = (unpack ? packed.context : region.context) == nullptr;
  each_strip([&](Rows to, Rows from, const Strip& strip) {
    // The driver takes all rows for the same kind of memory as the first.
    if (region.touches_host) return copy_each_row(to, from, strip, false, *context);
    copy_rows(to, from, strip, from_host, *context);
  });
}

bool Copies::add_to_list(Address to, Address from, int64_t bytes, const Context& context) {
  // The driver copes better with a long copy between odd addresses.
  if (bytes > inline_copy_limit && device::widest_unit(to | from | bytes) != 16) return false;
  if (!open(list_, context)) return false;
  list_->add(to, from, bytes);
  return true;
}

template <class List>
bool Copies::open(std::unique_ptr<List>& list, const Context& context) {
  if (!list) {
    if (const auto* kernels = device::Kernels::if_loaded(context)) list = std::make_unique<List>(*kernels);
  }
  if (!list || &list->context() != &context) return false;
  note_busy(context);
  return true;
}

void Copies::note_busy(const Context& context) {
  if (std::ranges::find(busy_, &context) == busy_.end()) busy_.push_back(&context);
}

void Copies::reduce(const device::Kernels& kernels, const device::ReduceJob& job, int64_t bytes) {
  note_busy(kernels.context());
  if (const auto before = std::move(reducing_)) before->kernels.queue(before->job);
  auto next = std::make_unique<Reducing>(kernels, job);
  if (const auto tail = split_off_tail(next->job, bytes)) kernels.queue(*tail);
  reducing_ = std::move(next);
}

void reduce_on_host(device::ReduceJob job, int64_t bytes) {
  if (const auto tail = split_off_tail(job, bytes)) reduce_each(*tail, 0, 1, in_host_memory);
  const bool is_sum = job.reduction.op == device::Operator::sum;
  if (is_sum && job.reduction.number == device::Number::f32) return sum_on_host<float>(job);
  if (is_sum && job.reduction.number == device::Number::f64) return sum_on_host<double>(job);
  reduce_each(job, 0, 1, in_host_memory);
}

std::vector<device::Event> Copies::submit(device::Watchers watchers) {
  std::vector<device::Event> events;
  const auto list = std::move(list_);
  const auto reducing = std::move(reducing_);
  const auto boxes = std::move(boxes_);
  if (boxes && (reducing || list)) {
    boxes->queue_rest();
  } else if (boxes) {
    events.push_back(boxes->submit(watchers));
    std::erase(busy_, &boxes->context());
  }
  if (reducing && list) {
    reducing->kernels.queue(reducing->job);
  } else if (reducing) {
    events.push_back(reducing->kernels.submit(reducing->job, watchers));
    std::erase(busy_, &reducing->kernels.context());
  }
  if (list) {
    events.push_back(list->submit(watchers));
    std::erase(busy_, &list->context());
  }
  while (!busy_.empty()) {
    const Context* context = busy_.back();
    busy_.pop_back();
    events.push_back(watchers == device::Watchers::node ? device::FinishFlag::of(*context).record()
                                                        : device::Event(*context));
  }
  return events;
}

bool Copies::need_a_turn() const { return (list_ || boxes_ || reducing_) && shm::Node::time_sliced(*busy_.front()); }

bool host_memory_saves_turns(const Region& region) {
  // The driver copies managed memory with kernels.
  return region.context != nullptr && shm::Node::time_sliced(*region.context) && !device::is_managed(region.lowest());
}

void Copies::wait() {
  for (const device::Event& event : submit()) event.wait();
}

}  // namespace gpurun::core
