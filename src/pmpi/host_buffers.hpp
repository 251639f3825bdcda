#pragma once

#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "core/copies.hpp"
#include "device/pinned_pool.hpp"
#include "pmpi/datatype.hpp"

namespace gpurun::pmpi {

/// What the MPI does with a buffer.
enum class Use { none, read, written, both };

/// What a staged copy looks like.
enum class Shape {
  /// Packed, under a datatype of the same size.
  packed,
  /// Packed if a datatype of the same signature can describe that, and mirrored otherwise.
  typed,
  /// Laid out as on the device, under the program's own datatype.
  mirrored,
};

/// Host memory that stands in for the device buffers of one call. Each `stage` changes the arguments that it is
/// given, if they describe device memory, so that they describe the stand-in.
class HostBuffers {
 public:
  using UseOf = FunctionRef<Use(int block)>;

  /// Part of a buffer. `offset` is in bytes.
  struct Block {
    int64_t offset;
    MPI_Count count;
    MPI_Datatype type;
    Use use;
  };

  /// `comm` is where a bad datatype fails, or MPI_COMM_NULL.
  explicit HostBuffers(MPI_Comm comm) : comm_(comm) {}

  template <class Pointer>
  void stage(Pointer& buffer, MPI_Count count, MPI_Datatype& type, Use use, Shape shape = Shape::packed) {
    if (may_be_on_device({buffer, count, type})) stage_anywhere(buffer, count, type, use, shape);
  }

  /// The same for host memory too, which makes a snapshot.
  template <class Pointer>
  void stage_anywhere(Pointer& buffer, MPI_Count count, MPI_Datatype& type, Use use, Shape shape,
                      bool snapshot = false) {
    Block block{0, count, type, use};
    buffer = place(buffer, {&block, 1}, shape, snapshot);
    type = block.type;
  }

  /// Blocks that may overlap, under the program's own datatypes.
  template <class Pointer>
  void mirror(Pointer& buffer, std::span<Block> blocks) {
    if (any_on_device(buffer, blocks)) buffer = place(buffer, blocks, Shape::mirrored, false);
  }

  /// `blocks` of `count` elements, one after another.
  template <class Pointer>
  void stage_blocks(Pointer& buffer, int blocks, MPI_Count count, MPI_Datatype& type, UseOf use) {
    if (!may_be_on_device({buffer, blocks * count, type})) return;
    std::vector<Block> list;
    list.reserve(blocks);
    const int64_t extent = extent_of(type);
    for (int block = 0; block < blocks; ++block) list.push_back({block * count * extent, count, type, use(block)});
    buffer = place(buffer, list, Shape::packed, false);
    type = list[0].type;
  }

  /// Blocks with their own counts, and displacements in elements.
  template <class Pointer, class Count, class Displacement>
  void stage_blocks(Pointer& buffer, int blocks, const Count* counts, const Displacement*& displacements,
                    MPI_Datatype& type, UseOf use) {
    if (counts == nullptr || displacements == nullptr || bytes_of(1, type) <= 0) return;
    std::vector<Block> list;
    list.reserve(blocks);
    const int64_t extent = extent_of(type);
    for (int block = 0; block < blocks; ++block)
      list.push_back({displacements[block] * extent, counts[block], type, use(block)});
    if (!any_on_device(buffer, list, true) || !place_displaced(buffer, list, displacements, bytes_of(1, type))) return;
    for (const Block& block : list) type = block.count > 0 ? block.type : type;
  }

  /// Blocks with their own counts and datatypes, and displacements in bytes.
  template <class Pointer, class Count, class Displacement>
  void stage_blocks(Pointer& buffer, int blocks, const Count* counts, const Displacement*& displacements,
                    const MPI_Datatype*& types, UseOf use) {
    if (counts == nullptr || displacements == nullptr || types == nullptr) return;
    std::vector<Block> list;
    list.reserve(blocks);
    for (int block = 0; block < blocks; ++block)
      list.push_back({displacements[block], counts[block], types[block], use(block)});
    if (any_on_device(buffer, list) && place_displaced(buffer, list, displacements, 1)) {
      types = keep<MPI_Datatype>(list, [](const Block& block) { return block.type; });
    }
  }

  /// For a message that will probably bypass the MPI, so that its stand-in is never touched.
  void leave_unpinned() { pinned_ = false; }
  [[nodiscard]] bool stored() const { return stored_; }
  /// The context of the copies, if some of the host memory is pageable.
  [[nodiscard]] const device::Context* context_if_pageable() const;
  /// For one that is not empty, and no snapshot.
  [[nodiscard]] const device::Context& context() const { return *parts_[0].place.region.context; }
  [[nodiscard]] const Located& first_place() const { return parts_[0].place; }
  [[nodiscard]] std::byte* first_stand_in() const { return reinterpret_cast<std::byte*>(parts_[0].host); }
  [[nodiscard]] bool empty() const { return parts_.empty(); }

  /// Copies what the MPI will read to the host, and waits.
  void fetch();
  /// The same, for a call that the MPI may never get. If it does, the second tells the report.
  void fetch_in_case();
  void count_as_sent_far() const;
  /// Queues the copies back of what the MPI wrote, up to `limit` bytes a block. It does so once for each `fetch`.
  void store(core::Copies& copies, int64_t limit = std::numeric_limits<int64_t>::max());
  void store_and_wait(int64_t limit = std::numeric_limits<int64_t>::max());

 private:
  struct Part {
    Located place;
    Use use;
    /// Where the MPI finds the elements.
    device::Address host;
    /// For a mirror with holes: the elements in packed order, on their way.
    std::byte* in_transit = nullptr;
    bool mirrored = false;

    [[nodiscard]] core::Packed packed() const;
  };

  static int64_t extent_of(MPI_Datatype type);
  static bool any_on_device(const void* buffer, std::span<const Block> blocks, bool ends_only = false);
  /// Gives the buffer for the MPI, and changes each block's offset and type to suit it.
  void* place(const void* buffer, std::span<Block> blocks, Shape shape, bool snapshot);
  std::byte* place_packed(std::span<Part> parts, const device::Context* context);
  std::byte* place_mirrored(const void* buffer, std::span<Part> parts, const device::Context* context);
  std::byte* allocate(size_t bytes, const device::Context* context);

  /// False if the blocks keep their displacements.
  template <class Pointer, class Displacement>
  bool place_displaced(Pointer& buffer, std::span<Block> blocks, const Displacement*& displacements, int64_t unit) {
    int64_t total = 0;
    for (const Block& block : blocks) total += std::max<int64_t>(bytes_of(block.count, block.type), 0) / unit;
    const bool fits = total <= std::numeric_limits<Displacement>::max();
    const void* before = buffer;
    buffer = place(buffer, blocks, fits ? Shape::packed : Shape::mirrored, false);
    if (!fits || buffer == before) return false;
    displacements = keep<Displacement>(blocks, [&](const Block& block) { return block.offset / unit; });
    return true;
  }

  /// An array that lives as long as the call does.
  template <class Value, class Get>
  const Value* keep(std::span<const Block> blocks, Get get) {
    const auto values = std::make_shared<std::vector<Value>>();
    for (const Block& block : blocks) values->push_back(static_cast<Value>(get(block)));
    arrays_.push_back(values);
    return values->data();
  }

  MPI_Comm comm_;
  bool pinned_ = true;
  bool stored_ = false;
  std::vector<Part> parts_;
  std::vector<device::HostBlock> memory_;
  std::vector<std::shared_ptr<void>> arrays_;
};

}  // namespace gpurun::pmpi
