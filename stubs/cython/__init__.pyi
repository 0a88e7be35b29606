# Just enough of Cython's pure-Python mode for strict mypy to check the kernels.
import builtins
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

_T = TypeVar("_T")

# These also stand for arrays and memoryviews, as in `double[::1]`.
double: TypeAlias = Any
char: TypeAlias = Any
uchar: TypeAlias = Any
int: TypeAlias = Any
uint: TypeAlias = Any
longlong: TypeAlias = Any
ulonglong: TypeAlias = Any
bint: TypeAlias = Any

Py_ssize_t: TypeAlias = builtins.int
size_t: TypeAlias = builtins.int
void: TypeAlias = None

# Pointers are indexed, offset and dereferenced in ways that Python's types cannot describe.
p_void: TypeAlias = Any
p_char: TypeAlias = Any
p_uchar: TypeAlias = Any
p_const_uchar: TypeAlias = Any
p_const_double: TypeAlias = Any
p_const_char: TypeAlias = Any
pp_const_uchar: TypeAlias = Any
p_int: TypeAlias = Any
p_uint: TypeAlias = Any
p_const_int: TypeAlias = Any
p_Py_ssize_t: TypeAlias = Any
p_longlong: TypeAlias = Any
p_ulonglong: TypeAlias = Any
p_double: TypeAlias = Any
pp_double: TypeAlias = Any

compiled: bool
NULL: Any
const: Any
pointer: Any
struct: Any
gil: Any

class _NoGil:
    def __call__(self, target: _T) -> _T: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *details: object) -> None: ...

nogil: _NoGil

def cclass(target: _T) -> _T: ...
def cfunc(target: _T) -> _T: ...
def ccall(target: _T) -> _T: ...
def final(target: _T) -> _T: ...
def inline(target: _T) -> _T: ...
def no_gc(target: _T) -> _T: ...
def exceptval(value: object = ..., *, check: bool = ...) -> Callable[[_T], _T]: ...
def binding(on: bool) -> Callable[[_T], _T]: ...
def auto_pickle(on: bool) -> Callable[[_T], _T]: ...
def address(value: object) -> Any: ...
def cast(kind: object, value: object) -> Any: ...
def declare(kind: object, value: object = ..., *, visibility: str = ...) -> Any: ...
def sizeof(kind: object) -> builtins.int: ...
