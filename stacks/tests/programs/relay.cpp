// Calls back through a frame of its own. Builds that differ in PADDING have the same code
// addresses, and different frame sizes.
#ifndef PADDING
#define PADDING 16
#endif

extern "C" unsigned relay(unsigned (*callback)()) {
  volatile char padding[PADDING];
  padding[0] = 0;
  return callback() + padding[0];
}
