#include "device/device_pool.hpp"

#include "base/registry.hpp"
#include "device/options.hpp"

namespace gpurun::device {

class DevicePool::Taken : public Export {
 public:
  Taken(DevicePool& pool, const Export& whole, size_t offset, size_t bytes)
      : Export(whole), pool_(pool), offset_(offset), bytes_(bytes) {
    address += offset;
  }
  ~Taken() {
    const std::scoped_lock lock(pool_.mutex_);
    pool_.ranges_.give_back(offset_, bytes_);
    pool_.taken_bytes_ -= bytes_;
    pool_.has_changed_ = true;
  }
  Taken(const Taken&) = delete;
  Taken& operator=(const Taken&) = delete;

 private:
  DevicePool& pool_;
  size_t offset_;
  size_t bytes_;
};

DevicePool::DevicePool(const Context& context)
    : context_(context), ranges_(options().device_pool / FreeList::alignment * FreeList::alignment) {}

DevicePool& DevicePool::of(const Context& context) {
  static constinit Registry<const Context*, DevicePool> pools;
  return pools.of(&context, context);
}

DevicePool::Block DevicePool::take(size_t bytes, const Context& context, Use use) {
  return options().ipc && bytes <= options().device_pool ? of(context).take(bytes, use) : nullptr;
}

bool DevicePool::is_turning_over(const Context& context) {
  DevicePool& pool = of(context);
  const std::scoped_lock lock(pool.mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (std::exchange(pool.has_changed_, false)) pool.change_seen_ = now;
  return now - pool.change_seen_ < std::chrono::milliseconds(5);
}

DevicePool::Block DevicePool::take(size_t bytes, Use use) {
  const std::scoped_lock lock(mutex_);
  if (use == Use::may_wait && taken_bytes_ + bytes > ranges_.capacity() / 4 * 3) return nullptr;
  if (!whole_ && gate_.is_open()) allocate();
  const auto offset = whole_ ? ranges_.take(bytes) : std::nullopt;
  if (!offset || !whole_) return nullptr;
  taken_bytes_ += bytes;
  has_changed_ = true;
  return std::make_shared<const Taken>(*this, *whole_, *offset, bytes);
}

void DevicePool::allocate() {
  const Context::Scope scope(context_);
  const auto start = Context::allocate(options().device_pool);
  if (!start) return gate_.pause();
  whole_ = export_memory(*start, options().device_pool, context_);
  if (!whole_) gate_.close();
}

}  // namespace gpurun::device
