// each_device [tiles]: leaks 1 MiB on the first device, 2 MiB on the second and so on, all in one context. With `tiles`
// it takes each device's sub-devices. It prints what SYCL says of each as JSON, under syclscope's names.
#include "check.hpp"
#include <sycl/sycl.hpp>

namespace info = sycl::info::device;

int main(int argc, char **) {
  std::vector<sycl::device> devices;
  for (const sycl::device &device : sycl::platform{}.get_devices()) {
    std::vector parts{device};
    if (argc > 1)
      parts = device.create_sub_devices<sycl::info::partition_property::partition_by_affinity_domain>(
          sycl::info::partition_affinity_domain::next_partitionable);
    devices.insert(devices.end(), parts.begin(), parts.end());
  }
  sycl::context context{devices};
  size_t bytes = 0;
  for (const sycl::device &device : devices) {
    CHECK(sycl::malloc_device(bytes += 1 << 20, device, context));
    std::printf(R"({"name": "%s", "device_total_bytes": %zu, "live_bytes": %zu, "uuid": ")",
                device.get_info<info::name>().c_str(), size_t(device.get_info<info::global_mem_size>()), bytes);
    auto uuid = device.get_info<sycl::ext::intel::info::device::uuid>();
    for (int at = 0; at < 16; ++at) std::printf(at == 4 || at == 6 || at == 8 || at == 10 ? "-%02x" : "%02x", uuid[at]);
    std::puts("\"}");
  }
}
