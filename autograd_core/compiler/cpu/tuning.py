"""The numbers that trade one cost against another. None changes more than a result's rounding."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Each name ends in its unit. `python -m benchmarks.compiled` shows what a change does."""

    # Simplifying
    hashed_constant_bytes: int = 4096  # larger constants merge by identity, as hashing is slow
    searched_pieces: int = 64  # of a concatenation, to find a slice; the search is linear
    padded_share: float = 0.5  # sparser pieces are cheaper added into zeros than read padded
    padded_pieces: int = 32  # each is read at every element, inside its window or not
    is_native: bool = True  # or else NumPy runs everything, and its own routines are best
    compared_elements: int = 32  # so few are quicker to compare in all pairs than to sort
    hoisted_elements: int = 1 << 16  # a larger value is not worth storing for a loop's steps
    stencil_elements: int = 2048  # smaller arrays pass between nests in the first-level cache
    stencil_nodes: int = 200  # a longer step would grow too long by computing neighbours again
    stencil_share: float = 0.75  # of its estimated time, below which a step is taken fused
    unrolled_matrix_rows: int = 8  # beyond these, LAPACK is about as fast and compiles at once

    # Lowering
    fused_nodes: int = 400  # LLVM's time grows faster than the length of a loop's body
    compiled_scalar_nodes: int = 2000  # more stay in one nest, for a table to run
    small_elements: int = 64  # nests this small cost more to enter than to run
    native_matrix_elements: int = 300 * 300  # a product's smallest matrix must stay in cache
    tall_matrix_elements: int = 1 << 22  # BLAS needs whole operands, which here costs memory
    beside_tall_elements: int = 512 * 512  # so the smallest matrix may then be this large
    native_symmetric_elements: int = 80 * 80  # BLAS computes only half of a symmetric product
    native_step_elements: int = 1 << 18  # a larger step of a scan gains from tiles and threads
    native_stencil_elements: int = 1 << 21  # a stencil shares no tiles, and gains only threads

    # Layouts and register blocks
    cache_bytes: tuple[int, int] = (32 << 10, 1 << 20)  # a core's first and second levels
    innermost_vectors: int = 4  # an axis this long keeps the lanes full
    packed_reads: int = 4  # of each element, repay a copy that is contiguous across lanes
    spaced_reads: int = 64  # of each element, repay a copy whose rows share no cache sets
    spaced_rows: int = 32  # fewer rows than this fit in the cache even so
    shared_copy_bytes: int = 1 << 20  # a larger copy is made for each nest, a tile at a time
    doubled_nodes: int = 64  # a longer body hides its own latency, and is slow to compile twice
    doubled_waste_share: float = 1 / 8  # of a loop, that doubled vectors may compute again
    peeled_nodes: int = 4  # a body this short is repeated for a sum's tail, to save a test
    unrolled_copies: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8, 12)  # few, for a quick search
    copy_cycles: int = 30  # what a copy must save in a nest that runs once, to repay compiling

    # Tiles and chunks
    tiled_cycles: int = 4000  # less work than this does not repay a stage of its own
    tile_rows: tuple[int, ...] = (1, 2, 4, 8, 16, 48, 96, 192, 384, 768)  # multiples of blocks
    long_tile_rows: tuple[int, int] = (8, 48)  # needed and wanted, for lanes or sums along rows
    remainder_rows: int = 32  # fewer join the tile before, so that blocks can be this long
    shared_code_rows: int = 192  # beyond these small nests are tiled too, so code fits any length
    tiled_rows: int = 16  # a shorter axis gives too few tiles
    strip_rows: int = 256  # the same for the innermost axis in memory, whose tiles are strips
    strip_factor: int = 8  # by which such rows count for less, as they share cache lines
    rows_exponent: float = 0.1  # small, so that more rows only decide between like stages
    chunk_cycles: int = 12_000  # repay handing a chunk to another thread
    chunk_rows: tuple[int, int] = (4, 16)  # fill blocks; the fewer while there are few chunks
    cycles_per_partial: tuple[int, int] = (10, 200)  # repay each element of a chunk's own sums
    few_chunks: int = 8  # are wanted even at some cost, for the cores that most machines have
    most_chunks: int = 64  # keep many cores level
    partial_bytes: int = 16 << 20  # for the sums of all chunks, so that memory stays modest
    tiled_total_cycles: int = 48_000  # adding up the chunks' sums then repays threads too

    # Emitting and running
    table_nodes: int = 1000  # a longer scalar nest would take longer to compile than to run
    phrase_nodes: range = range(8, 96)  # long enough to repay a jump, short enough to recur
    vocabulary_nodes: int = 1500  # in all of a table's phrases, which bounds LLVM's time
    inlined_calls: int = 12  # of long functions in a stage; more would be slow to compile
    function_lines: int = 1500  # of IR, which keeps LLVM's time linear
    optimised_lines: int = 20_000  # beyond these, careful instruction selection does not repay
    gil_cycles: int = 10_000  # a shorter run takes less time than giving up the GIL
    interrupt_cycles: int = 500_000  # between checks for Ctrl-C; estimates can be 1,000 times low
    numpy_block_elements: int = 1 << 16  # without native code: repay Python's time, and fit a cache
    one_blas_thread_rows: range = range(48, 600)  # square matrices that wake threads for no gain
    one_blas_thread_cycles: int = 1_000_000  # in threaded stages, repay limiting BLAS

    def between_checks(self, cycles: float) -> int:
        """How many iterations of so many `cycles` to run between checks: a power of two."""
        return 1 << max(int(self.interrupt_cycles / max(cycles, 1)).bit_length() - 1, 0)
