"""Makes a kernel again in another process. Only its IR travels, and it is compiled where it arrives."""

from collections.abc import Sequence

from ._core import Kernel, Module, compile_linked, parse


def restore_module(text: str) -> Module:
    return parse(text, "<pickled>")


def restore_kernel(
    module: Module, name: str, device: str, unchecked: bool, link: Sequence[tuple[str, bytes]] = ()
) -> Kernel:
    return compile_linked(module, name, device, unchecked, link)
