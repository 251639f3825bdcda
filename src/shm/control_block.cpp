#include "shm/control_block.hpp"

namespace gpurun::shm {

ControlBlock* Directory::enter(Heap& heap, uint64_t context_id, int size) {
  const std::scoped_lock lock(lock_);
  Heap::Offset& first = buckets_[context_id % buckets_.size()];
  for (auto* block = heap.at<ControlBlock>(first); block != nullptr; block = heap.at<ControlBlock>(block->next)) {
    if (block->context_id == context_id) return block;
  }
  is_closed_ = is_closed_ || !heap.has_room();
  if (is_closed_) return nullptr;
  auto* block = heap.at<ControlBlock>(heap.take(ControlBlock::bytes_for(size)));
  block->context_id = context_id;
  block->yet_to_leave = block->size = size;
  block->next = first;
  first = heap.offset_of(block);
  return block;
}

void Directory::leave(Heap& heap, ControlBlock& block) {
  const std::scoped_lock lock(lock_);
  if (--block.yet_to_leave != 0) return;
  Heap::Offset* link = &buckets_[block.context_id % buckets_.size()];
  while (*link != heap.offset_of(&block)) link = &heap.at<ControlBlock>(*link)->next;
  *link = block.next;
  for (const ControlBlock::Slot& slot : block.slots()) {
    if (slot.buffers != 0) heap.give_back(slot.buffers, sizeof(BufferDescriptor));
  }
  heap.give_back(heap.offset_of(&block), ControlBlock::bytes_for(block.size));
}

}  // namespace gpurun::shm
