// libfabric exports only fi_fabric. Its other opens are inline calls through tables, so each object that an open
// returns is given a table whose own opens lead back here.
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "transport/real_symbol.hpp"
#include "transport/retrier.hpp"
#include "transport/table_copy.hpp"

namespace gpurun::transport {
namespace {

template <class Table>
const Table& original(const Table* copy) {
  return TableCopy<Table>::original(copy);
}

std::string_view provider(const fi_fabric_attr* attributes) {
  return attributes != nullptr && attributes->prov_name != nullptr ? attributes->prov_name : "";
}

void intercept(fid_fabric& fabric);
void intercept(fid_domain& domain);
void intercept(fid_ep& endpoint);

template <class Object>
int open_object(const char* name, const fi_info* info, Object** opened, const Attempt& attempt) {
  // A connection request is consumed even by a call that fails.
  if (info == nullptr || info->handle != nullptr) return attempt();
  const int code = open_with_retry({Transport::libfabric, name, provider(info->fabric_attr)}, attempt);
  if (code == 0) intercept(**opened);
  return code;
}

int control(fid* object, int command, void* argument) {
  const auto attempt = [&, real = original(object->ops).control] { return real(object, command, argument); };
  return command == FI_ENABLE ? open_with_retry({Transport::libfabric, "fi_enable"}, attempt) : attempt();
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** opened, void* context) {
  return open_object("fi_endpoint", info, opened,
                     [&] { return original(domain->ops).endpoint(domain, info, opened, context); });
}

int open_endpoint2(fid_domain* domain, fi_info* info, fid_ep** opened, uint64_t flags, void* context) {
  return open_object("fi_endpoint2", info, opened,
                     [&] { return original(domain->ops).endpoint2(domain, info, opened, flags, context); });
}

int open_scalable_endpoint(fid_domain* domain, fi_info* info, fid_ep** opened, void* context) {
  return open_object("fi_scalable_ep", info, opened,
                     [&] { return original(domain->ops).scalable_ep(domain, info, opened, context); });
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** opened, void* context) {
  return open_object("fi_domain", info, opened,
                     [&] { return original(fabric->ops).domain(fabric, info, opened, context); });
}

int open_domain2(fid_fabric* fabric, fi_info* info, fid_domain** opened, uint64_t flags, void* context) {
  return open_object("fi_domain2", info, opened,
                     [&] { return original(fabric->ops).domain2(fabric, info, opened, flags, context); });
}

/// An entry that the provider lacks stays empty, which is how callers learn that.
template <class Function>
void replace(Function*& entry, Function* replacement) {
  if (entry != nullptr) entry = replacement;
}

void intercept(fid_fabric& fabric) {
  // A provider may hand out one object twice.
  if (fabric.ops->domain == open_domain) return;
  fabric.ops = TableCopy<fi_ops_fabric>::of(fabric.ops, offsetof(fi_ops_fabric, domain2), [](fi_ops_fabric& table) {
    replace(table.domain, open_domain);
    replace(table.domain2, open_domain2);
  });
}

void intercept(fid_domain& domain) {
  if (domain.ops->endpoint == open_endpoint) return;
  domain.ops =
      TableCopy<fi_ops_domain>::of(domain.ops, offsetof(fi_ops_domain, query_atomic), [](fi_ops_domain& table) {
        replace(table.endpoint, open_endpoint);
        replace(table.endpoint2, open_endpoint2);
        replace(table.scalable_ep, open_scalable_endpoint);
      });
}

void intercept(fid_ep& endpoint) {
  if (endpoint.fid.ops->control == control) return;
  endpoint.fid.ops = TableCopy<fi_ops>::of(endpoint.fid.ops, offsetof(fi_ops, tostr),
                                           [](fi_ops& table) { replace(table.control, control); });
}

}  // namespace

GPURUN_INTERCEPTOR int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  auto* real = real_function<int(fi_fabric_attr*, fid_fabric**, void*)>(__func__, __builtin_return_address(0));
  if (real == nullptr) return -FI_ENOSYS;
  // A provider that is layered over another opens that one's fabric. Its objects stay as they are: the layer above
  // is retried, and the connections that it makes later, while it moves data, must not wait.
  if (inside_open()) return real(attr, fabric, context);
  const int code =
      open_with_retry({Transport::libfabric, __func__, provider(attr)}, [&] { return real(attr, fabric, context); });
  if (code == 0) intercept(**fabric);
  return code;
}

}  // namespace gpurun::transport
