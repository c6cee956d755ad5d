// More findings than a screen holds, in a function with a long name. For the CPU device, where misuse is harmless.
#include "scenarios.hpp"

OWN_FRAME void a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(sycl::queue &queue) {
  sycl::malloc_device(KiB, queue);
  void *memory = sycl::malloc_device(64, queue);
  sycl::free(memory, queue);
  MAY_BE_REJECTED(sycl::free(memory, queue));
}

int main() {
  sycl::queue queue;
  // Each line is a finding of its own.
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
  a_function_with_a_name_that_is_long_enough_to_fill_a_whole_line_by_itself(queue);
}
