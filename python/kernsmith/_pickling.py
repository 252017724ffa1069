"""Makes a kernel again in another process. Only its IR travels, and it is compiled where it arrives."""

from ._core import Kernel, Module, parse


def restore_module(text: str) -> Module:
    return parse(text, "<pickled>")


def restore_kernel(module: Module, name: str, device: str, unchecked: bool) -> Kernel:
    return module.kernel(name, device=device, unchecked=unchecked)
