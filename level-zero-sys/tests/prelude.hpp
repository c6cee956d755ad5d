// The helpers for the static_asserts that headers.rs generates.
#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <ze_ddi.h>
#include <zes_ddi.h>

template <class Table> Table table_of(ze_result_t (*)(ze_api_version_t, Table *));

template <class R, class... A> constexpr size_t args(R (*)(A...)) { return sizeof...(A); }

template <class R, class... A> constexpr bool takes_floats(R (*)(A...)) {
  return (std::is_floating_point_v<A> || ...);
}

template <class R, class... A> constexpr bool returns_result(R (*)(A...)) {
  return std::is_same_v<R, ze_result_t>;
}

template <size_t... Sizes, class R, class... A> constexpr bool has_sizes(R (*)(A...)) {
  return ((sizeof(A) == Sizes) && ...);
}

// The x86-64 System V rules for integers, pointers and structs of them.
template <class R, class... A> constexpr size_t words(R (*)(A...)) {
  size_t registers = 0, stack = 0;
  for (size_t size : {sizeof(A)...}) {
    size_t needed = (size + 7) / 8;
    (needed <= 2 && registers + needed <= 6 ? registers : stack) += needed;
  }
  return stack ? 6 + stack : registers;
}
