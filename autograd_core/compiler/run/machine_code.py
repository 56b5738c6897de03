"""From IR to machine code, remembering recent functions by their text."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.emit.stage import NAME, Source
from autograd_core.compiler.run.system import LINKING, at_fork

_REMEMBERED_CHARACTERS = 4 << 20
_REMEMBERED_FUNCTIONS = 256

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


@cache
def _machine(target: Target, optimise: bool) -> llvm.TargetMachine:
    triple = llvm.Target.from_triple(llvm.get_process_triple() + LINKING.triple_suffix)
    level = 1 if optimise else 0
    return triple.create_target_machine(
        target.cpu, target.features, level, reloc=LINKING.reloc, codemodel=LINKING.codemodel
    )


def load(
    text: str, exports: Sequence[str], target: Target, optimise: bool, imports: Mapping[str, int]
) -> llvm.ResourceTracker:
    """Compile a module. The result gives each export's address, and frees the code with itself."""
    # A context of its own lets the module's constants and types be freed too.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        image = _machine(target, optimise).emit_object(module)
    library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name in exports:
        library.export_symbol(name)
    for name, address in imports.items():
        library.import_symbol(name, address)
    # A shared linker would keep a few kilobytes of every module for ever.
    return library.link(llvm.create_lljit_compiler(use_jit_link=LINKING.use_jit_link), "module")


class NativeFunction(NamedTuple):
    address: int
    module: llvm.ResourceTracker


_recent: OrderedDict[tuple[str, Target], NativeFunction] = OrderedDict()
# A fork waits for other threads to finish compiling, or LLVM's locks would stay held in the child.
LOCK = threading.RLock()
at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def compile_stages(
    sources: Sequence[Source], target: Target, symbols: Mapping[str, int]
) -> list[NativeFunction]:
    """`symbols` has the addresses of all that they might import. Call this while holding LOCK."""
    keys = {(each.text, target) for each in sources} & _recent.keys()
    found = {key[0]: _recent.pop(key) for key in keys}
    missing = {each.text: each for each in sources if each.text not in found}
    for optimise in (True, False):
        texts = [x for x in missing if (x.count("\n") <= target.tuning.optimised_lines) == optimise]
        if texts:
            shared = {name: code for text in texts for name, code in missing[text].shared.items()}
            renamed = [text.replace(NAME, f"{NAME}{k}") for k, text in enumerate(texts)]
            names = [f"{NAME[1:]}{k}" for k in range(len(texts))]
            imports = {name: symbols[name] for name in shared if name in symbols}
            module = load("\n".join([*shared.values(), *renamed]), names, target, optimise, imports)
            for name, text in zip(names, texts, strict=True):
                found[text] = NativeFunction(module[name], module)
    _recent.update({(text, target): function for text, function in found.items()})
    size = sum(len(text) for text, _ in _recent)
    while size > _REMEMBERED_CHARACTERS or len(_recent) > _REMEMBERED_FUNCTIONS:
        (text, _), _ = _recent.popitem(last=False)
        size -= len(text)
    return [found[each.text] for each in sources]
