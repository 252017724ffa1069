"""Compiles a kernel for CUDA, OpenCL or the CPU, and calls it on arrays.

>>> saxpy = kernsmith.load("saxpy.kir").kernel()
>>> saxpy(2.0, x, y)
"""

from . import ops
from ._core import Buffer, Kernel, Module, __version__, devices, load, parse, to_device
from .builder import Builder, Expr
from .errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Diagnostic,
    Error,
    FileError,
    KernelFault,
    OutOfMemory,
    SourceError,
)

__all__ = [
    "ArgumentError",
    "Buffer",
    "Builder",
    "CompileError",
    "DeviceError",
    "Diagnostic",
    "Error",
    "Expr",
    "FileError",
    "Kernel",
    "KernelFault",
    "Module",
    "OutOfMemory",
    "SourceError",
    "__version__",
    "devices",
    "load",
    "ops",
    "parse",
    "to_device",
]
