"""A correct script that makes oneMKL allocate: random numbers, BLAS, LAPACK, FFT."""

import dpnp

SIZE = 64


def main():
    dpnp.random.seed(1)
    # A heavy diagonal keeps the system well conditioned.
    matrix = dpnp.random.rand(SIZE, SIZE) + SIZE * dpnp.eye(SIZE)
    expected = dpnp.random.rand(SIZE, 2)

    solved = dpnp.linalg.solve(matrix, dpnp.matmul(matrix, expected))
    assert dpnp.allclose(solved, expected, atol=1e-4)

    restored = dpnp.fft.ifft(dpnp.fft.fft(matrix))
    assert dpnp.allclose(restored.real, matrix, atol=1e-3)


main()
