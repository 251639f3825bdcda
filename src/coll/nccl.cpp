#include "coll/nccl.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "device/finish_flag.hpp"
#include "device/options.hpp"

namespace gpurun::coll {
namespace {

using device::Address;
using device::Number;
using device::Operator;

/// The functions of NCCL 2.7 and later. Pointers to buffers, communicators and streams are one word each.
struct NcclLibrary {
  explicit NcclLibrary(void* opened) : handle(opened != nullptr ? opened : throw std::runtime_error(dlerror())) {}

  template <class Function>
  Function* find(const char* name) const {
    void* found = dlsym(handle, name);
    if (found == nullptr) throw std::runtime_error(std::string("its library has no ") + name);
    return reinterpret_cast<Function*>(found);
  }

  void check(int result) const {
    if (result != 0) throw std::runtime_error(std::string("NCCL says \"") + error_string(result) + "\"");
  }

  using Reducing = int(Address, Address, size_t, int, int, void*, void*);
  using Message = int(Address, size_t, int, int, void*, void*);

  void* handle;
#define GPURUN_NCCL(member, name, ...) std::add_pointer_t<__VA_ARGS__> member = find<__VA_ARGS__>(name)
  GPURUN_NCCL(error_string, "ncclGetErrorString", const char*(int));
  GPURUN_NCCL(get_unique_id, "ncclGetUniqueId", int(Nccl::UniqueId*));
  GPURUN_NCCL(init_rank, "ncclCommInitRank", int(void**, int, Nccl::UniqueId, int));
  GPURUN_NCCL(async_error, "ncclCommGetAsyncError", int(void*, int*));
  GPURUN_NCCL(abort, "ncclCommAbort", int(void*));
  GPURUN_NCCL(allreduce, "ncclAllReduce", Reducing);
  GPURUN_NCCL(reduce_scatter, "ncclReduceScatter", Reducing);
  GPURUN_NCCL(reduce, "ncclReduce", int(Address, Address, size_t, int, int, int, void*, void*));
  GPURUN_NCCL(broadcast, "ncclBroadcast", int(Address, Address, size_t, int, int, void*, void*));
  GPURUN_NCCL(allgather, "ncclAllGather", int(Address, Address, size_t, int, void*, void*));
  GPURUN_NCCL(send, "ncclSend", Message);
  GPURUN_NCCL(receive, "ncclRecv", Message);
  GPURUN_NCCL(group_start, "ncclGroupStart", int());
  GPURUN_NCCL(group_end, "ncclGroupEnd", int());
#undef GPURUN_NCCL
};

const NcclLibrary& nccl_library() {
  static const NcclLibrary library([] {
    constexpr const char* soname = "libnccl.so.2";
    const std::string& wanted = device::options().nccl;
    void* own = dlopen(soname, RTLD_NOW | RTLD_NOLOAD);
    return own != nullptr ? own : dlopen(wanted == "true" ? soname : wanted.c_str(), RTLD_NOW);
  }());
  return library;
}

struct NcclReduction {
  int type;
  int operation;
  int64_t size;
};

std::optional<NcclReduction> in_nccl(device::Reduction reduction) {
  // In the order of ncclDataType_t and ncclRedOp_t.
  constexpr std::array types{Number::i8,  Number::u8,  Number::i32, Number::u32, Number::i64,
                             Number::u64, Number::f16, Number::f32, Number::f64};
  constexpr std::array operations{Operator::sum, Operator::product, Operator::maximum, Operator::minimum};
  if (reduction.op == Operator::sum && reduction.number == Number::c32) reduction.number = Number::f32;
  if (reduction.op == Operator::sum && reduction.number == Number::c64) reduction.number = Number::f64;
  const auto* type = std::ranges::find(types, reduction.number);
  const auto* operation = std::ranges::find(operations, reduction.op);
  if (type == types.end() || operation == operations.end()) return std::nullopt;
  return {
      {static_cast<int>(type - types.begin()), static_cast<int>(operation - operations.begin()), reduction.extent()}};
}

}  // namespace

void Nccl::load() { nccl_library(); }

Nccl::UniqueId Nccl::make_unique_id() {
  UniqueId id{};
  nccl_library().check(nccl_library().get_unique_id(&id));
  return id;
}

core::Context* Nccl::context_for(const Call& call) {
  if (is_reduction(call.kind) && !in_nccl(call.reduction)) return nullptr;
  const bool has_blocks_to_send = call.kind == Kind::alltoall || call.kind == Kind::reduce_scatter;
  if (has_blocks_to_send && call.is_in_place) return nullptr;
  if (std::ranges::adjacent_find(call.shares, std::not_equal_to()) != call.shares.end()) return nullptr;
  core::Context* context = (call.sends.empty() ? call.receives : call.sends)[0].context;
  for (const auto* regions : {&call.sends, &call.receives}) {
    for (size_t block = 0; block < regions->size(); ++block) {
      const core::Region& region = (*regions)[block];
      const bool follows_the_last = region.lowest() == regions->front().lowest() + block * region.bytes();
      if (region.context != context || !region.one_context || !region.dense() || !follows_the_last) return nullptr;
    }
  }
  return context;
}

Nccl::Nccl(const UniqueId& id, int rank, int size, core::Context& context) : context_(context) {
  const core::Context::Scope scope(context);
  nccl_library().check(nccl_library().init_rank(&handle_, size, id, rank));
}

void Nccl::queue(const Call& call) {
  constexpr int as_bytes = 1;
  const NcclLibrary& nccl = nccl_library();
  const core::Context::Scope scope(context_);
  void* stream = context_.stream();
  const core::Region& from = (call.sends.empty() ? call.receives : call.sends)[0];
  const core::Region& to = call.receives.empty() ? from : call.receives[0];
  const Address in = from.lowest();
  const Address out = to.lowest();
  if (is_reduction(call.kind)) {
    const auto [type, operation, size] = in_nccl(call.reduction).value();
    const size_t count = to.bytes() / size;
    if (call.kind == Kind::reduce)
      return nccl.check(nccl.reduce(in, out, count, type, operation, call.root, handle_, stream));
    const auto reduce = call.kind == Kind::allreduce ? nccl.allreduce : nccl.reduce_scatter;
    return nccl.check(reduce(in, out, count, type, operation, handle_, stream));
  }
  const size_t bytes = from.bytes();
  if (call.kind == Kind::bcast) return nccl.check(nccl.broadcast(in, out, bytes, as_bytes, call.root, handle_, stream));
  if (call.kind == Kind::allgather) return nccl.check(nccl.allgather(in, out, bytes, as_bytes, handle_, stream));
  nccl.check(nccl.group_start());
  // The group's end reports what has failed in it.
  for (int peer = 0; peer < call.size; ++peer) {
    nccl.send(in + peer * bytes, bytes, as_bytes, peer, handle_, stream);
    nccl.receive(out + peer * bytes, bytes, as_bytes, peer, handle_, stream);
  }
  nccl.check(nccl.group_end());
}

void Nccl::start(const Call& call) {
  queue(call);
  end_ = device::FinishFlag::of(context_).record();
}

bool Nccl::has_ended() const {
  if (end_.has_passed()) return true;
  int failure = 0;
  nccl_library().check(nccl_library().async_error(handle_, &failure));
  nccl_library().check(failure);
  return false;
}

void Nccl::abort() { nccl_library().abort(std::exchange(handle_, nullptr)); }

}  // namespace gpurun::coll
