#pragma once
#include <cstdio>
#include <cstdlib>

// Unlike assert, this stays in -DNDEBUG builds.
#define CHECK(condition)                                                              \
  do {                                                                                \
    if (!(condition)) {                                                               \
      std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);    \
      std::exit(1);                                                                   \
    }                                                                                 \
  } while (0)

// The exit status of a program whose feature this runtime or device lacks.
constexpr int UNSUPPORTED = 77;

// Intel's driver with no hardware executes nothing, so there memory holds garbage.
inline bool nothing_executes() { return std::getenv("SYCLSCOPE_TEST_NOTHING_EXECUTES"); }

// Whether `size` bytes of device memory all equal `value`.
template <class Queue> bool holds(Queue &queue, const void *device, size_t size, char value) {
  auto *host = new char[size];
  queue.memcpy(host, device, size).wait();
  size_t same = 0;
  while (same < size && host[same] == value) ++same;
  delete[] host;
  return same == size || nothing_executes();
}
