// Stands in for PyTorch's XPU allocator under its CPU build, which so keeps its tensors in SYCL device memory.
// It makes the same calls to c10 and to SYCL, at the same moments and with the same sizes. Its bookkeeping is our own.
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <set>
#include <sycl/sycl.hpp>

namespace c10::xpu::XPUCachingAllocator {
namespace ext = sycl::ext::oneapi::experimental;
constexpr size_t MIB = 1 << 20, PAGE = 2 * MIB, ADDRESS_SPACE = size_t{1} << 30;

// soft_xpu.py has the same fields.
struct Shared {
  size_t allocated, peak, reserved, peak_reserved;
  // What set_per_process_memory_fraction allows.
  size_t limit = SIZE_MAX;
  size_t is_expandable;
  // As in a release that tells the profiler nothing.
  size_t is_silent;
  size_t uses_worker;
};
extern "C" {
Shared shared;
}

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

struct Piece {
  size_t bytes;
  char *segment;
  bool is_small, is_taken;
};

struct Cache : Allocator {
  std::mutex lock;
  sycl::queue queue{sycl::property::queue::in_order{}};
  Device device{DeviceType::XPU, 0};
  std::map<char *, Piece> pieces;
  // The idle pieces, large and small, by size.
  std::set<std::pair<size_t, char *>> idle[2];
  char *range = nullptr;
  std::vector<ext::physical_mem> pages;

  void add_idle(char *base, Piece piece) {
    auto after = pieces.lower_bound(base);
    auto join = [&](auto other) {
      if (other->second.is_taken || other->second.segment != piece.segment) return;
      base = std::min(base, other->first);
      piece.bytes += other->second.bytes;
      idle[piece.is_small].erase({other->second.bytes, other->first});
      pieces.erase(other);
    };
    if (after != pieces.begin()) join(std::prev(after));
    if (after != pieces.end()) join(after);
    pieces[base] = piece;
    idle[piece.is_small].insert({piece.bytes, base});
  }

  void unmap_from(size_t first) {
    for (; pages.size() > first; pages.pop_back()) ext::unmap(range + (pages.size() - 1) * PAGE, PAGE, queue.get_context());
  }

  char *map_pages(size_t bytes) {
    if (!range) range = reinterpret_cast<char *>(ext::reserve_virtual_mem(ADDRESS_SPACE, queue.get_context()));
    size_t first = pages.size();
    try {
      while (pages.size() < first + bytes / PAGE) {
        ext::physical_mem page{queue, PAGE};
        page.map(reinterpret_cast<uintptr_t>(range + pages.size() * PAGE), PAGE, ext::address_access_mode::read_write);
        pages.push_back(page);
      }
      return range + first * PAGE;
    } catch (const sycl::exception &) {
      unmap_from(first);
      return nullptr;
    }
  }

  bool grow(size_t wanted, bool is_small) {
    size_t bytes = is_small ? 2 * MIB : wanted < 10 * MIB ? 20 * MIB : round_up(wanted, 2 * MIB);
    if (shared.is_expandable) {
      auto last = pieces.rbegin();
      bytes = round_up(wanted - (last != pieces.rend() && !last->second.is_taken ? last->second.bytes : 0), PAGE);
    }
    if (shared.reserved + bytes > shared.limit) return false;
    char *base = shared.is_expandable ? map_pages(bytes) : sycl::aligned_alloc_device<char>(512, bytes, queue);
    if (!base) return false;
    add_idle(base, {bytes, shared.is_expandable ? range : base, is_small, false});
    shared.peak_reserved = std::max(shared.peak_reserved, shared.reserved += bytes);
    return true;
  }

  bool release() {
    queue.wait();
    for (auto piece = pieces.begin(); piece != pieces.end();) {
      auto [base, it] = *piece++;
      bool is_last = piece == pieces.end() || piece->second.segment != it.segment;
      size_t kept = round_up(base - it.segment, PAGE) - (base - it.segment);
      if (it.is_taken || !is_last || (base != it.segment && !shared.is_expandable)) continue;
      idle[it.is_small].erase({it.bytes, base});
      pieces.erase(base);
      if (kept) add_idle(base, {kept, it.segment, it.is_small, false});
      shared.is_expandable ? unmap_from((base + kept - range) / PAGE) : sycl::free(base, queue);
      shared.reserved -= it.bytes - kept;
    }
    return true;
  }

  void report(void *block, int64_t change) {
    shared.peak = std::max(shared.peak, shared.allocated += change);
    if (!shared.is_silent) reportMemoryUsageToProfiler(block, change, shared.allocated, shared.reserved, device);
  }

  char *take(size_t bytes) {
    std::scoped_lock locked(lock);
    bool is_small = bytes <= MIB && !shared.is_expandable;
    auto fitting = [&] { return idle[is_small].lower_bound({bytes, nullptr}); };
    if (fitting() == idle[is_small].end() && !grow(bytes, is_small) && !(release() && grow(bytes, is_small))) {
      if (!shared.is_silent) reportOutOfMemoryToProfiler(bytes, shared.allocated, shared.reserved, device);
      TORCH_CHECK_WITH(OutOfMemoryError, false, "XPU out of memory.");
    }
    char *base = idle[is_small].extract(fitting()).value().second;
    Piece &piece = pieces[base];
    piece.is_taken = true;
    if (size_t rest = piece.bytes - bytes; rest > (is_small || shared.is_expandable ? 0 : MIB)) {
      piece.bytes = bytes;
      add_idle(base + bytes, {rest, piece.segment, is_small, false});
    }
    report(base, piece.bytes);
    return base;
  }

  void give_back(char *base) {
    std::scoped_lock locked(lock);
    Piece piece = pieces.extract(base).mapped();
    add_idle(base, {piece.bytes, piece.segment, piece.is_small, false});
    report(base, -int64_t(piece.bytes));
  }

  DataPtr allocate(size_t bytes) override {
    char *block = bytes ? take(round_up(bytes, 512)) : nullptr;
    return {block, block, raw_deleter(), Device{DeviceType::CPU}};
  }
  DeleterFnPtr raw_deleter() const override;
  void copy_data(void *to, const void *from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

// Never destroyed, since tensors outlive everything.
Cache *cache;

DeleterFnPtr Cache::raw_deleter() const {
  return [](void *block) { block ? cache->give_back(static_cast<char *>(block)) : void(); };
}

extern "C" void install() {
  SetCPUAllocator(cache = new Cache, 1);
  // Autograd starts a thread for each device that it knows of.
  if (shared.uses_worker) impl::DeviceGuardImplRegistrar{DeviceType::FPGA, new impl::NoOpDeviceGuardImpl<DeviceType::FPGA>};
}

extern "C" void empty_cache() {
  std::scoped_lock locked(cache->lock);
  cache->release();
}
} // namespace c10::xpu::XPUCachingAllocator

// Sends all of the backward pass to a device's thread, where it runs for XPU tensors.
#define READY_QUEUE "_ZN5torch8autograd6Engine11ready_queueESt10shared_ptrINS0_10ReadyQueueEEN3c106DeviceE"
void *ready_queue(void *result, void *engine, void *cpu_queue, c10::Device) asm(READY_QUEUE);
void *ready_queue(void *result, void *engine, void *cpu_queue, c10::Device) {
  static auto real = reinterpret_cast<decltype(&ready_queue)>(dlsym(dlopen("libtorch_cpu.so", RTLD_LAZY), READY_QUEUE));
  return real(result, engine, cpu_queue, {c10::DeviceType::FPGA, 0});
}
