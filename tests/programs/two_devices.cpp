// A 4 MiB buffer that is used only on the second device of a two-device context.
#include "check.hpp"
#include <sycl/sycl.hpp>

int main() {
  auto devices = sycl::platform{}.get_devices();
  if (devices.size() < 2) return UNSUPPORTED;
  sycl::context context{std::vector{devices[0], devices[1]}};
  sycl::queue queue{context, devices[1]};

  constexpr size_t count = 1 << 20;
  std::vector<int> input(count, 7), output(count);
  sycl::buffer<int> buffer{sycl::range{count}};
  queue.submit([&](sycl::handler &handler) {
    handler.copy(input.data(), sycl::accessor{buffer, handler, sycl::write_only, sycl::no_init});
  });
  queue.submit([&](sycl::handler &handler) {
    handler.copy(sycl::accessor{buffer, handler, sycl::read_only}, output.data());
  });
  queue.wait();
  CHECK(input == output || nothing_executes());
}
