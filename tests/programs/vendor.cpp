// A library that syclscope knows nothing of. It keeps what it makes to the end.
#include <sycl/sycl.hpp>

extern "C" sycl::queue *vendor_queue() { return new sycl::queue{sycl::property::queue::in_order{}}; }

extern "C" void *vendor_table(sycl::queue *queue, void **table) { return *table = sycl::malloc_device(4096, *queue); }
