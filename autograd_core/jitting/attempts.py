"""What earlier attempts to compile a function say about the next one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autograd_core.guards.observer import Observer
from autograd_core.guards.refusal import Refusal
from autograd_core.jitting.capturing import Clearance
from autograd_core.jitting.paths import ADVICE, Answer, Path
from autograd_core.jitting.signature import Signature
from autograd_core.jitting.versions import MOST_VERSIONS

# After this many attempts in a row that each served only one call, compiling pauses. For calls
# that differ in a static argument, such as a model, the limit is MOST_VERSIONS.
MOST_WASTED = 8
# A pause lasts this many calls, and twice as long each time that it proves too short.
FIRST_PAUSE = 32
# Calls with this many signatures may take turns before one is compiled. Each holds copies of data.
_MOST_OBSERVED = 8


# Compiling also pauses once this many paths have each served fewer than so many calls.
MOST_PATHS, _REPAYING_CALLS = 16, 50


class _Use(NamedTuple):
    answers: list[Answer]
    calls: list[int]


@dataclass
class _Pause:
    refusal: Refusal
    length: int
    left: int


class Attempts:
    """Keeps a function that fails to compile, or never runs twice alike, from trying every call."""

    def __init__(self) -> None:
        self._pauses: dict[Hashable, _Pause] = {}
        self._observed: dict[Hashable, Observer] = {}  # the latest run for each signature
        self._inputs: dict[Hashable, Sequence[object]] = {}  # of those runs that were plain calls
        self._paths: dict[Hashable, list[_Use]] = {}
        self._form: Hashable = None  # of the latest attempt
        self._key: Hashable = None  # the same, with its static arguments
        self._calls = [0]  # of the version that it made
        self._wasted = 0

    def standing_refusal(self, signature: Signature) -> Refusal | None:
        """The reason not to try compiling for this call, if there is one."""
        if self._calls[0] > 1:  # what kept changing has settled
            self._pauses.pop(self._form, None)
        for key in (signature.key, signature.form):
            pause = self._pauses.get(key)
            if pause and pause.left:
                pause.left -= 1
                return pause.refusal
        return None

    def latest_refusal(self, signature: Signature) -> Refusal | None:
        pause = self._pauses.get(signature.key)
        return pause.refusal if pause and pause.left else None

    def clearance(self, signature: Signature) -> Clearance | None:
        """A run that showed such a call to be pure, if all that it read is still the same."""
        seen = self._observed.get(signature.key)
        is_valid = (
            seen and seen.needs_plain_call and not (seen.impurity or seen.watch.readings.changed())
        )
        return Clearance(seen, self._inputs.get(signature.key)) if seen and is_valid else None

    def took_path(self, signature: Signature, path: Path, calls: list[int]) -> None:
        self._paths.setdefault(signature.key, []).append(_Use(path.answers, calls))
        _trim(self._paths, MOST_VERSIONS)
        self._wasted = 0

    def abandoned_paths(self, signature: Signature) -> tuple[list[list[int]], Refusal] | None:
        """If too many paths have not repaid compiling: their counts of calls, and the reason."""
        uses = self._paths.get(signature.key, [])
        uses[:] = [use for use in uses if use.calls[0] < _REPAYING_CALLS]
        if len(uses) < MOST_PATHS:
            return None
        pairs = zip(uses[-1].answers, uses[-2].answers, strict=False)
        line = next((new.line for new, old in pairs if new != old), uses[-1].answers[0].line)
        counts = [use.calls for use in uses]
        del uses[0]  # after the pause one more is tried, in case the calls have settled on it
        return counts, Refusal(f"It takes over {MOST_PATHS} paths. {ADVICE}", line)

    def observed(
        self,
        signature: Signature,
        seen: Observer,
        calls: list[int],
        inputs: Sequence[object] | None = None,
    ) -> Refusal | None:
        """Note a plain call with these `inputs`, or a capture whose version counts its `calls`."""
        earlier = self._observed.pop(signature.key, None)
        self._inputs.pop(signature.key, None)
        if inputs is not None and not seen.impurity:
            self._inputs[signature.key] = inputs
            _trim(self._inputs, _MOST_OBSERVED)
        if seen.needs_plain_call or seen.change:
            self._observed[signature.key] = seen
            _trim(self._observed, _MOST_OBSERVED)
        # A change that is not repeated, such as filling a cache, is no obstacle.
        refusal = seen.refusal or (seen.change if earlier and earlier.change else None)
        if refusal:
            self.refuse(signature, refusal)
        else:
            self._attempted(signature, calls)
        return refusal

    def refuse(self, signature: Signature, refusal: Refusal) -> None:
        self._observed.pop(signature.key, None)
        self._inputs.pop(signature.key, None)
        self._pause(signature.key, refusal)
        self._attempted(signature, [0])

    def forgive(self, signature: Signature) -> None:
        self._pauses.pop(signature.key, None)
        self._form = None

    def _attempted(self, signature: Signature, calls: list[int]) -> None:
        is_repeat = signature.form == self._form and self._calls[0] <= 1
        self._wasted = self._wasted + 1 if is_repeat else 0
        limit = MOST_WASTED if signature.key == self._key else MOST_VERSIONS
        self._form, self._key, self._calls = signature.form, signature.key, calls
        if self._wasted >= limit:
            reason = (
                "Something that it reads, or an argument that is no array or float, changes with "
                "every call. Pass that as an array, a float or a NumPy integer."
            )
            self._pause(signature.form, Refusal(reason))

    def _pause(self, key: Hashable, refusal: Refusal) -> None:
        earlier = self._pauses.pop(key, None)
        length = 2 * earlier.length if earlier else FIRST_PAUSE
        self._pauses[key] = _Pause(refusal, length, length)
        _trim(self._pauses, MOST_VERSIONS)


def _trim(table: dict, size: int) -> None:
    if len(table) > size:
        del table[next(iter(table))]
