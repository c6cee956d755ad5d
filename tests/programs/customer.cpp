// Usage: customer SCENARIO LIBRARY. It uses the library of vendor.cpp, wherever that lies.
#include "scenarios.hpp"
#include <dlfcn.h>
#include <thread>

sycl::queue *(*vendor_queue)();
void *(*vendor_table)(sycl::queue *, void **);

OWN_FRAME void fill(sycl::queue &queue, bool keep_events) {
  char *memory = sycl::malloc_device<char>(64, queue);
  for (int step = 0; step < 5; ++step) {
    sycl::event event = queue.memset(memory, 0, 64); // @event
    event.wait();
    if (keep_events) new sycl::event{event};
  }
  sycl::free(memory, queue);
}

int main(int argc, char **argv) {
  void *library = dlopen(argv[2], RTLD_NOW);
  vendor_queue = reinterpret_cast<decltype(vendor_queue)>(dlsym(library, "vendor_queue"));
  vendor_table = reinterpret_cast<decltype(vendor_table)>(dlsym(library, "vendor_table"));
  using sycl::queue;
  return run_scenario(argc, argv, {
    {"queue", [](queue &) { fill(*vendor_queue(), false); }},
    {"events", [](queue &own) { vendor_queue(), fill(own, true); }},
    {"deferred-event", [](queue &) {
      // It waits for the task, so the runtime's own thread submits it.
      queue &theirs = *vendor_queue();
      theirs.submit([](sycl::handler &h) { h.host_task([] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }); });
      static char from[64], to[64];
      (new sycl::event{theirs.memcpy(to, from, 64, sycl::detail::code_location{})})->wait();
    }},
    {"many-queues", [](queue &) {
      for (int request = 0; request < 40; ++request) vendor_queue();
    }},
    {"growing-queues", [](queue &) {
      for (int request = 0; request < 30; ++request) vendor_queue(), std::this_thread::sleep_for(std::chrono::milliseconds(80));
    }},
    {"table", [](queue &own) {
      void *table;
      vendor_table(&own, &table); // @table
    }},
  });
}
