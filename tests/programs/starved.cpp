// Asks for 100 MiB in ways that take the memory late, or as physical memory. For a device of 64 MiB.
#include <sycl/sycl.hpp>

int main(int, char **argv) try {
  constexpr size_t size = 100 << 20;
  sycl::queue queue;
  if (std::string(argv[1]) == "physical") {
    sycl::ext::oneapi::experimental::physical_mem memory{queue, size}; // @physical
  } else {
    sycl::buffer<char> buffer{size};
    auto fill = [&](sycl::handler &h) { h.fill(sycl::accessor{buffer, h, sycl::write_only}, '1'); };
    queue.submit(fill); // @buffer
    queue.wait_and_throw();
  }
} catch (const sycl::exception &) {
}
