"""numba's compiler, arranged so that each kernel's machine code is generated once.

numba gives every function wrappers for Python and for C, optimizes it, generates its machine code,
and does the last two again within each of its callers. Here a kernel that another one calls is
only lowered to LLVM's IR. The kernel that Python calls is optimized with all that it needs.
"""

import gc
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

# They serve language features that no kernel uses, or reports that nobody reads.
_NEEDLESS_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.AnnotateTypes,
)


class _CalleeLibrary(JITCodeLibrary):
    """Code that is only ever linked into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _EntryCompiler(Compiler):
    library = JITCodeLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.flags.no_cfunc_wrapper = True
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class _CalleeCompiler(_EntryCompiler):
    library = _CalleeLibrary

    def define_pipelines(self) -> Any:
        self.state.flags.no_compile = self.state.flags.no_cpython_wrapper = True
        return super().define_pipelines()


class _Callee(CPUDispatcher):
    """A kernel as other kernels call it."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """numba would compile it anew for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, result: Any) -> None:
        self.overloads[result.signature.args] = result._replace(entry_point=result.fndesc)
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])


class Kernel(CPUDispatcher):
    """A kernel as Python calls it. Other kernels get its `_Callee`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = options | {"nopython": True}
        self._callee = _Callee(function, {}, options, pipeline_class=_CalleeCompiler)
        super().__init__(function, {}, options, pipeline_class=_EntryCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_

    def compile(self, signature: Any) -> Any:
        """The garbage collector rests meanwhile, since it would take a fifth of the time."""
        collects = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if collects:
                gc.enable()
