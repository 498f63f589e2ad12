"""Foreign arrays, those of PyTorch, CuPy, JAX and the array API standard, and how to move them.

A `Device` sends NumPy's arrays to where a foreign array lies, and fetches them back to the host,
which is the CPU's memory. The functions below it decide where a user's X and y will be read.
None of those libraries is imported here until one of its arrays is seen.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ogive._util.arrays import Array
from ogive._util.errors import InputError
from ogive._util.lazy import issparse, scipy


class Device:
    """Where a foreign array lies, and its library. Subclasses do what the standard leaves out."""

    def __init__(self, array: Any) -> None:
        from array_api_compat import array_namespace, device

        #: The library's functions, under the standard's names.
        self.xp = array_namespace(array)
        self._place = device(array)

    def computes_on(self, array: Any) -> bool:
        """Whether products with the array should run here. Otherwise the CPU's kernels read it."""
        return True

    def active(self) -> AbstractContextManager[Any]:
        """A context in which this thread's operations run here, in double precision."""
        return nullcontext()

    def free_memory(self) -> int:
        """The bytes that are known to be free here, including the library's reserve."""
        return 0

    def numbers(self, array: Any) -> Any:
        """The array detached from its library's automatic differentiation."""
        return array

    def send(self, values: Array) -> Any:
        """NumPy's values as an array here."""
        return self.xp.asarray(np.require(values, requirements=["C", "W"]), device=self._place)

    def fetch(self, array: Any) -> Any:
        """The array as NumPy's, or as SciPy's if it is a sparse matrix."""
        return np.from_dlpack(array, device="cpu")

    def deliver(self, result: Any) -> Any:
        """A result from this device or from NumPy, as an array here for the user's own code."""
        return self.send(result) if isinstance(result, np.ndarray) else result

    def holds(self, labels: Array) -> bool:
        """Whether `deliver` keeps these labels as they are."""
        return labels.dtype.kind in "biuf"


class _Torch(Device):
    """PyTorch. Only ordinary dense tensors that are not on the CPU are computed on in place."""

    def computes_on(self, array: Any) -> bool:
        is_plain = array.layout == self.xp.strided and not (array.is_quantized or array.is_nested)
        return is_plain and not (array.is_cpu or array.is_meta)

    def free_memory(self) -> int:
        if self._place.type != "cuda":
            return 0
        cuda = sys.modules["torch"].cuda
        reserve = cuda.memory_reserved(self._place) - cuda.memory_allocated(self._place)
        return int(cuda.mem_get_info(self._place)[0] + reserve)

    def numbers(self, array: Any) -> Any:
        return array.detach()

    def fetch(self, array: Any) -> Any:
        if array.is_meta or array.is_nested:
            kind = "on the meta device has no values" if array.is_meta else "of ragged rows"
            raise InputError(f"A tensor {kind}. Pass an ordinary tensor with a row for each case.")
        tensor = array.detach()
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        if tensor.layout != self.xp.strided:
            if tensor.ndim == tensor.sparse_dim() == 2:
                entries = tensor.to_sparse_coo().coalesce()
                rows, columns = self.fetch(entries.indices())
                return _csr(self.fetch(entries.values()), rows, columns, tensor.shape)
            tensor = tensor.to_dense()
        if tensor.is_floating_point() and tensor.itemsize < 4:  # NumPy has no bfloat16 or float8
            tensor = tensor.cpu().float()
        return tensor.numpy(force=True)


class _CuPy(Device):
    """CuPy. Dense arrays are computed on in place, and sparse matrices are fetched."""

    def __init__(self, array: Any) -> None:
        super().__init__(array if self.computes_on(array) else array.data)
        self._cupy = sys.modules["cupy"]

    def computes_on(self, array: Any) -> bool:
        return _is_a(array, "cupy", "ndarray")

    def active(self) -> AbstractContextManager[Any]:
        return self._cupy.cuda.Device(self._place.id)  # type: ignore[no-any-return]

    def free_memory(self) -> int:
        return int(self._place.mem_info[0] + self._cupy.get_default_memory_pool().free_bytes())

    def fetch(self, array: Any) -> Any:
        return _widened(array.get()) if self.computes_on(array) else array.get()


class _Jax(Device):
    """JAX. Unless its user has asked for 64 bits it rounds results to 32, so `active` asks."""

    def __init__(self, array: Any) -> None:
        self._jax = sys.modules["jax"]
        self.xp = self._jax.numpy
        values = array if isinstance(array, self._jax.Array) else array.data
        if isinstance(values, self._jax.core.Tracer):
            raise InputError("A traced JAX array has no values. Call ogive outside jit and grad.")
        self._place = min(values.devices(), key=lambda device: device.id)

    def computes_on(self, array: Any) -> bool:
        is_whole = isinstance(array, self._jax.Array) and len(array.devices()) == 1
        return is_whole and self._place.platform != "cpu"

    def active(self) -> AbstractContextManager[Any]:
        return self._jax.enable_x64(True)  # type: ignore[no-any-return]

    def free_memory(self) -> int:
        memory = self._place.memory_stats() or {}
        return int(memory.get("bytes_limit", 0) - memory.get("bytes_in_use", 0))

    def send(self, values: Array) -> Any:
        return self._jax.device_put(values, self._place)

    def fetch(self, array: Any) -> Any:
        if isinstance(array, self._jax.Array):
            return _widened(np.asarray(array))
        entries = array.to_bcoo() if hasattr(array, "to_bcoo") else array
        if not entries.ndim == getattr(entries, "n_sparse", 0) == 2:
            return self.fetch(array.todense())
        indices = self.fetch(entries.indices)
        is_stored = (indices < entries.shape).all(axis=1)  # the rest are padding
        rows, columns = indices[is_stored].T
        return _csr(self.fetch(entries.data)[is_stored], rows, columns, entries.shape)

    def deliver(self, result: Any) -> Any:
        return super().deliver(result.astype(self._jax.dtypes.canonicalize_dtype(result.dtype)))

    def holds(self, labels: Array) -> bool:
        return super().holds(labels) and np.array_equal(self.deliver(labels), labels)


def _is_a(array: object, module: str, name: str) -> bool:
    """`isinstance` for a class that is given by name, without importing its module."""
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def device_of(array: object) -> Device | None:
    """The device of a foreign array, dense or sparse; None for anything else."""
    if array is None or isinstance(array, np.ndarray | np.generic):
        return None
    if _is_a(array, "torch", "Tensor"):
        return _Torch(array)
    if _is_a(array, "cupy", "ndarray") or _is_a(array, "cupyx.scipy.sparse", "spmatrix"):
        return _CuPy(array)
    if _is_a(array, "jax", "Array") or _is_a(array, "jax.experimental.sparse", "JAXSparse"):
        return _Jax(array)
    is_standard = hasattr(array, "__array_namespace__") and hasattr(array, "__dlpack__")
    return Device(array) if is_standard else None


def to_host(array: Any) -> Any:
    """A foreign array as NumPy's, or as SciPy's if it is a sparse matrix; anything else as it is.

    Memory is shared where it can be. bfloat16 and float8 become float32, which holds them exactly.
    """
    device = device_of(array)
    if device:
        return device.fetch(array)
    if isinstance(array, list | tuple) and len(array) and device_of(array[0]):
        return np.array([to_dense_host(row) for row in array])
    return _widened(array) if isinstance(array, np.ndarray) else array


def to_dense_host(array: Any) -> Any:
    """`to_host`, except that a foreign sparse matrix becomes a dense NumPy array."""
    values = to_host(array)
    return values.toarray() if values is not array and issparse(values) else values


def labels_to_host(y: Any) -> tuple[Any, np.dtype[Any] | None]:
    """Labels on the host, and their own type if they were narrowed to bytes on the way.

    Bringing 64-bit labels from a GPU and counting them would take a third of a fit to many rows.
    """
    device = device_of(y)
    if device and device.computes_on(y) and y.ndim == 1 and y.shape[0]:
        xp = device.xp
        with device.active():
            if y.dtype in (xp.int32, xp.int64) and xp.all((y >= 0) & (y < 256)):
                return device.fetch(xp.astype(y, xp.uint8)), device.fetch(y[:1]).dtype
    return to_dense_host(y), None


def placed(X: Any) -> Any:
    """X where it will be read: on its device if that `computes_on` it, and else on the host."""
    device = device_of(X)
    return device.numbers(X) if device and device.computes_on(X) else to_host(X)


def _widened(values: Array) -> Array:
    """An array as float32 if its type is one that JAX or CuPy adds to NumPy, such as bfloat16."""
    is_added = values.dtype.isbuiltin == 2 and np.can_cast(values.dtype, np.float32)
    return values.astype(np.float32) if is_added else values


def _csr(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> Any:
    """A SciPy matrix in compressed rows, from the value, row and column of each entry."""
    if values.dtype == np.float16:  # which SciPy's sparse matrices lack
        values = values.astype(np.float32)
    return scipy.sparse.coo_array((values, (rows, columns)), shape=tuple(shape)).tocsr()
