#include "transport/ucx_memory.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <ucp/api/ucp.h>

#include <cstdlib>

namespace gpurun::transport {
namespace {

TEST(UcxMemory, OnlyAnOpenContextWithoutCudaCounts) {
  ucp_context_h context = nullptr;
  EXPECT_EQ(ucp_init(nullptr, nullptr, &context), UCS_ERR_UNSUPPORTED) << "no UCX is loaded yet";
  ASSERT_NE(dlopen(FAKE_UCX, RTLD_NOW | RTLD_LOCAL), nullptr);
  EXPECT_FALSE(ucx_lacks_cuda());

  ASSERT_EQ(ucp_init(nullptr, nullptr, &context), UCS_OK);
  EXPECT_TRUE(ucx_lacks_cuda());
  ucp_cleanup(context);
  EXPECT_FALSE(ucx_lacks_cuda());

  setenv("FAKE_UCX_CUDA", "1", 1);
  ASSERT_EQ(ucp_init(nullptr, nullptr, &context), UCS_OK);
  EXPECT_FALSE(ucx_lacks_cuda());
}

}  // namespace
}  // namespace gpurun::transport
