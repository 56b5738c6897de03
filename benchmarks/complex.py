"""Compiled gradients that Fourier transforms and complex arithmetic bound, against JAX's."""

import argparse
import time
import timeit

import jax
import jax.numpy as jnp
import numpy as np

import autograd_core as ag
from benchmarks.timing import pretty, print_header, print_row

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)
RANDOM = np.random.default_rng(0)


def normal(shape, kind=float):
    x = RANDOM.normal(size=shape)
    return x + 1j * RANDOM.normal(size=shape) if kind is complex else x


def deconvolution(shape):
    def loss(np, x, kernel, image):
        return np.sum((np.fft.irfftn(np.fft.rfftn(x) * kernel) - image) ** 2)

    return loss, normal(shape), np.fft.rfftn(normal(shape)) / np.prod(shape), normal(shape)


def phase_retrieval(shape):
    def loss(np, z, amplitudes):
        return np.sum((np.abs(np.fft.fftn(z)) - amplitudes) ** 2)

    return loss, normal(shape, complex), np.abs(normal(shape))


def split_step(shape):
    def loss(np, potential, wave, kinetic):
        for _ in range(10):
            wave = np.fft.ifft(kinetic * np.fft.fft(wave * np.exp(-0.1j * potential)))
        return np.sum(np.abs(wave[..., ::2]) ** 2)

    return loss, normal(shape[-1]), normal(shape, complex), np.exp(1j * normal(shape[-1]))


CASES = [
    *[(deconvolution, shape) for shape in [(256,), (65536,), (64, 64), (512, 512)]],
    *[(phase_retrieval, shape) for shape in [(1000,), (128, 128), (64, 64, 64)]],
    *[(split_step, shape) for shape in [(512,), (32, 1024)]],
]


def best_times(calls, clock):
    """The least time of each call, over rounds in which they take turns."""
    number = max(1, int(0.02 / timeit.timeit(calls[0], number=1)))
    rounds = [[timeit.timeit(call, timer=clock, number=number) for call in calls] for _ in range(7)]
    return np.min(rounds, axis=0) / number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    print_header("gradient of", "shape", "ours", "JAX", "speed-up")
    for program, shape in CASES:
        loss, *args = program(shape)
        ours = ag.jit(ag.grad(lambda *args, loss=loss: loss(np, *args)))
        theirs = jax.jit(jax.grad(lambda *args, loss=loss: loss(jnp, *args)))
        on_device = [jnp.asarray(x) for x in args]
        calls = [
            lambda f=ours, args=args: f(*args),
            lambda f=theirs, args=on_device: f(*args).block_until_ready(),
        ]
        got, want = (np.asarray(call()) for call in calls)
        np.testing.assert_allclose(got, want, atol=1e-10 * np.abs(want).max())
        own, peer = best_times(calls, clock)
        name, size = program.__name__.replace("_", " "), " × ".join(map(str, shape))
        print_row(name, size, pretty(own), pretty(peer), f"{peer / own:.2f}")


if __name__ == "__main__":
    main()
