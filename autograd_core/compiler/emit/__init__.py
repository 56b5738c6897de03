"""The fourth pass, from a plan to LLVM IR, as explicit vector code at the target's width."""

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.emit.stage import Source, StageEmitter
from autograd_core.compiler.ir.plans import Plan, Stage


def emit(plan: Plan, tuning: Tuning) -> dict[Stage, Source]:
    return {x: StageEmitter(x, tuning).source() for x in plan.steps if isinstance(x, Stage)}
