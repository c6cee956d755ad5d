// A user's own Kokkos tool.
#include <cstdio>

extern "C" void kokkosp_finalize_library() { std::puts("their tool ran"); }
