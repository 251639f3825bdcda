#include "shm/node.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <string_view>
#include <system_error>

#include "base/log.hpp"
#include "device/finish_flag.hpp"
#include "device/options.hpp"

namespace gpurun::shm {
namespace {

constexpr uint64_t allocation_step = uint64_t{2} << 20;
constexpr uint64_t header_room = uint64_t{1} << 30;

Node* joined;

uint64_t gpu_name(const device::Context& context) {
  return std::hash<std::string_view>{}({context.uuid().data(), context.uuid().size()}) | 1;
}

}  // namespace

Node::Node(const SharedFile& file, Shared* shared, int world_rank, bool takes_messages)
    : file_(file), shared_(shared), self_(shared_->member_count++) {
  if (self_ >= most_members) throw std::system_error(EUSERS, std::generic_category(), "over 512 ranks on this node");
  int64_t unset = 0;
  const auto own_limit = static_cast<int64_t>(device::options().staged_limit);
  shared_->staged_limit_plus_one.compare_exchange_strong(unset, own_limit + 1);
  staged_limit_ = shared_->staged_limit_plus_one - 1;
  member(self_).takes_messages = takes_messages;
  member(self_).world_rank_plus_one = world_rank + 1;
}

Node* Node::join(const std::string& job, int world_rank, bool takes_messages) {
  static_assert(sizeof(Shared) <= header_room);
  try {
    auto file = std::make_unique<SharedFile>(job);
    auto* shared = reinterpret_cast<Shared*>(file->map(0, sizeof(Shared)).release());
    madvise(shared, sizeof(Shared), MADV_DONTDUMP);
    joined = new Node(*file.release(), shared, world_rank, takes_messages);
    device::FinishFlag::share(joined->member(joined->self_).flags, joined->self_ * most_contexts + 1);
  } catch (const std::system_error& failure) {
    log::explain_once("shared-memory", std::string("the ranks of this node cannot share memory (") + failure.what() +
                                           "), so device buffers travel inside MPI messages");
  }
  return joined;
}

bool Node::time_sliced(const device::Context& context) {
  if (joined == nullptr || context.under_mps()) return false;
  const uint64_t gpu = gpu_name(context);
  for (int index = 0; index < joined->member_count(); ++index) {
    if (index != joined->self_ && joined->member(index).gpu == gpu) return true;
  }
  return false;
}

bool Node::all_share_gpu_of(const device::Context& context) const {
  const uint64_t gpu = gpu_name(context);
  for (int index = 0; index < member_count(); ++index) {
    if (index != self_ && member(index).gpu != gpu) return false;
  }
  return true;
}

bool Node::use_several_gpus(std::span<const int> members) const {
  uint64_t first = 0;
  return std::ranges::any_of(members, [&](int index) {
    const uint64_t gpu = member(index).gpu;
    if (first == 0) first = gpu;
    return gpu != 0 && gpu != first;
  });
}

void Node::note_use_of(const device::Context& context) {
  if (joined == nullptr) return;
  joined->shared_->has_gpu_users = true;
  joined->member(joined->self_).gpu = gpu_name(context);
  joined->member(joined->self_).has_no_context = false;
}

uint64_t Node::eager_pool_offset(int member) { return header_room + member * largest_eager_pool; }

uint64_t Node::allocate(size_t bytes) {
  const uint64_t padded = (bytes + allocation_step - 1) / allocation_step * allocation_step;
  // A spill is gone long before half a petabyte of others have followed it.
  const uint64_t offset =
      eager_pool_offset(most_members) + shared_->allocated.fetch_add(padded) % (SharedFile::size / 2);
  file_.commit(offset, bytes);
  return offset;
}

}  // namespace gpurun::shm
