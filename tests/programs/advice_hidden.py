"""Needs all three arrays at once. On the CPU device, oneMKL uses them with no launch."""

import dpnp

left = dpnp.ones((512, 512), dtype=dpnp.float32)
right = dpnp.sin(left)
product = dpnp.matmul(left, right)
print(float(product[0, 0]))
