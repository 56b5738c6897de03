"""From IR to machine code, remembering recent functions by their text."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from autograd_core.compiler.emit.stage import NAME, Source
from autograd_core.compiler.target import Target

_REMEMBERED_CHARACTERS = 4 << 20
_REMEMBERED_FUNCTIONS = 256
# Beyond this many lines, careful instruction selection costs more than it is likely to repay.
_LONGEST_OPTIMISED = 20_000

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Module:
    """Machine code, which is freed with this object."""

    def __init__(self, text: str, target: Target, optimise: bool = True) -> None:
        # A context of its own lets the module's constants and types be freed too.
        context = llvm.create_context()
        module = llvm.parse_assembly(text, context)
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            target.cpu,
            target.features,
            opt=1 if optimise else 0,
            codemodel="small",
            reloc="pic",
            jit=True,
        )
        # This memory manager keeps code and constants close, as the small code model needs.
        self.engine = llvm.create_mcjit_compiler(module, machine, use_lmm=True)
        self.engine.finalize_object()
        weakref.finalize(self, _close_in_order, self.engine, context).atexit = False


def _close_in_order(*resources: Any) -> None:
    for resource in resources:
        resource.close()


class Function(NamedTuple):
    address: int
    module: Module


_recent: OrderedDict[Any, Function] = OrderedDict()
_lock = threading.Lock()


def compile_stages(sources: Sequence[Source], target: Target) -> list[Function]:
    with _lock:
        keys = {(each.text, target) for each in sources} & _recent.keys()
        found = {key[0]: _recent.pop(key) for key in keys}
    missing = {each.text: each for each in sources if each.text not in found}
    for optimise in (True, False):
        texts = [text for text in missing if (text.count("\n") <= _LONGEST_OPTIMISED) == optimise]
        if texts:
            shared = {name: code for text in texts for name, code in missing[text].shared.items()}
            renamed = [text.replace(NAME, f"{NAME}{k}") for k, text in enumerate(texts)]
            module = Module("\n".join([*shared.values(), *renamed]), target, optimise)
            for k, text in enumerate(texts):
                found[text] = Function(module.engine.get_function_address(f"{NAME[1:]}{k}"), module)
    with _lock:
        _recent.update({(text, target): function for text, function in found.items()})
        size = sum(len(text) for text, _ in _recent)
        while size > _REMEMBERED_CHARACTERS or len(_recent) > _REMEMBERED_FUNCTIONS:
            (text, _), _ = _recent.popitem(last=False)
            size -= len(text)
    return [found[each.text] for each in sources]
