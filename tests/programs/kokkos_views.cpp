// Usage: kokkos_views sycl|host|callbacks|settings [TOOL]. A Kokkos program that leaks its View "pressure".
//
// Debian's Kokkos has no SYCL back end. With `sycl`, the memory that its host space asks for is SYCL's shared memory.
// Everything else, with the header before a View's data and the calls to the tool, is Kokkos's own.
#include <Kokkos_Core.hpp>
#include <set>
#include <sycl/sycl.hpp>

sycl::queue *queue;
std::set<void *> from_sycl;

void *operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t &) noexcept {
  if (!queue) return std::aligned_alloc(size_t(alignment), bytes);
  return *from_sycl.insert(sycl::aligned_alloc_shared(size_t(alignment), bytes, *queue)).first;
}

void operator delete(void *memory, std::align_val_t, const std::nothrow_t &) noexcept {
  from_sycl.erase(memory) ? sycl::free(memory, *queue) : std::free(memory);
}

int fences, regions;

int main(int argc, char **argv) {
  namespace tools = Kokkos::Tools::Experimental;
  using Field = Kokkos::View<double *, Kokkos::HostSpace>;
  std::string_view mode = argv[1];
  if (mode == "callbacks") tools::set_push_region_callback([](const char *) { ++regions; });
  if (mode == "settings") Kokkos::initialize(Kokkos::InitializationSettings().set_tools_libs(argv[2]));
  else Kokkos::initialize(argc, argv);
  tools::set_begin_fence_callback([](const char *, uint32_t, uint64_t *) { ++fences; });
  if (mode != "host") queue = new sycl::queue;

  Kokkos::Profiling::pushRegion("setup");
  int fences_for_a_region = fences;
  auto *pressure = new Field("pressure", 1000); // @pressure
  Kokkos::Profiling::popRegion();
  for (int step = 0; step < 20; ++step) {
    Kokkos::Profiling::pushRegion("step " + std::to_string(step));
    Field flux("flux", 3000);
    Kokkos::deep_copy(flux, step);
    (*pressure)(0) += flux(2999);
    Kokkos::Profiling::popRegion();
  }
  std::printf("sum=%g fences=%d regions=%d\n%p\n", (*pressure)(0), fences_for_a_region, regions, pressure->data());
  Kokkos::finalize();
  delete std::exchange(queue, nullptr);
}
