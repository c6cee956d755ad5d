#pragma once
#include "check.hpp"
#include <initializer_list>
#include <string_view>
#include <sycl/sycl.hpp>

constexpr size_t KiB = 1 << 10, MiB = 1 << 20;

// Keeps a function's name and frame in every stack: it is not inlined, cloned or merged, and makes no tail calls.
#ifdef __clang__
#define OWN_FRAME [[gnu::noinline, clang::disable_tail_calls]]
#else
#define OWN_FRAME [[gnu::noipa, gnu::optimize("no-optimize-sibling-calls")]]
#endif

struct Scenario {
  std::string_view name;
  void (*run)(sycl::queue &);
};

// Thrown by a scenario whose feature this runtime or device lacks.
struct Unsupported {};

// Runs the scenario that argv[1] names, on an in-order queue. `list` prints the names, unless it is one of them.
inline int run_scenario(int argc, char **argv, std::initializer_list<Scenario> scenarios) try {
  std::string_view wanted = argc > 1 ? argv[1] : "";
  for (const Scenario &scenario : scenarios) {
    if (scenario.name != wanted) continue;
    sycl::queue queue{sycl::property::queue::in_order{}};
    scenario.run(queue);
    return 0;
  }
  for (const Scenario &scenario : scenarios) std::puts(scenario.name.data());
  return wanted == "list" ? 0 : 2;
} catch (Unsupported) {
  return UNSUPPORTED;
}

// Makes a call that one runtime rejects and another accepts. A macro, so that the call stays in the caller's frame.
#define MAY_BE_REJECTED(call)                                                         \
  try {                                                                               \
    call;                                                                             \
  } catch (const sycl::exception &error) {                                            \
    std::fprintf(stderr, "rejected: %s\n", error.what());                             \
  }
