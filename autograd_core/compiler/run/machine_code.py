"""From IR to machine code, remembering recent functions by their text."""

import os
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.emit.stage import NAME, Source

_REMEMBERED_CHARACTERS = 4 << 20
_REMEMBERED_FUNCTIONS = 256
# Beyond this many lines, careful instruction selection costs more than it is likely to repay.
_LONGEST_OPTIMISED = 20_000

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


@cache
def _machine(target: Target, optimise: bool) -> llvm.TargetMachine:
    triple = llvm.Target.from_triple(llvm.get_process_triple())
    level = 1 if optimise else 0
    return triple.create_target_machine(*target, opt=level, reloc="pic", codemodel="small")


def load(
    text: str,
    exports: Sequence[str],
    target: Target,
    optimise: bool = True,
    imports: Mapping[str, int] | None = None,
) -> llvm.ResourceTracker:
    """Compile a module. The result gives each export's address, and frees the code with itself."""
    # A context of its own lets the module's constants and types be freed too.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        image = _machine(target, optimise).emit_object(module)
    library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name in exports:
        library.export_symbol(name)
    for name, address in (imports or {}).items():
        library.import_symbol(name, address)
    # JITLink keeps code and constants close together, as the small code model needs. A shared
    # linker would keep a few kilobytes of every module for ever.
    return library.link(llvm.create_lljit_compiler(use_jit_link=True), "module")


class Function(NamedTuple):
    address: int
    module: llvm.ResourceTracker


_recent: OrderedDict[Any, Function] = OrderedDict()
# A fork waits for other threads to finish compiling, or LLVM's locks would stay held in the child.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def compile_stages(sources: Sequence[Source], target: Target) -> list[Function]:
    """Call this while holding LOCK."""
    keys = {(each.text, target) for each in sources} & _recent.keys()
    found = {key[0]: _recent.pop(key) for key in keys}
    missing = {each.text: each for each in sources if each.text not in found}
    for optimise in (True, False):
        texts = [text for text in missing if (text.count("\n") <= _LONGEST_OPTIMISED) == optimise]
        if texts:
            shared = {name: code for text in texts for name, code in missing[text].shared.items()}
            renamed = [text.replace(NAME, f"{NAME}{k}") for k, text in enumerate(texts)]
            names = [f"{NAME[1:]}{k}" for k in range(len(texts))]
            module = load("\n".join([*shared.values(), *renamed]), names, target, optimise)
            for name, text in zip(names, texts, strict=True):
                found[text] = Function(module[name], module)
    _recent.update({(text, target): function for text, function in found.items()})
    size = sum(len(text) for text, _ in _recent)
    while size > _REMEMBERED_CHARACTERS or len(_recent) > _REMEMBERED_FUNCTIONS:
        (text, _), _ = _recent.popitem(last=False)
        size -= len(text)
    return [found[each.text] for each in sources]
