"""PyTorch's tensors in a pickle. The names of `storage` and `tensor` are part of the format."""

import sys
from collections.abc import Callable
from typing import Any

from qoe import _native
from qoe._errors import StateError


def storage(*_: object) -> object:
    """Its name in a pickle stands for `Builder.storage`."""
    raise StateError("only qoe can read this pickle; use `qoe.load`")


def tensor(*_: object) -> object:
    """Its name in a pickle stands for `Builder.tensor`."""
    raise StateError("only qoe can read this pickle; use `qoe.load`")


class Reducer:
    """Lends the memory of storages to a checkpoint. One on a GPU is copied to the host first."""

    def __init__(self, lend: Callable[[object, bool], int]) -> None:
        self._torch: Any = sys.modules["torch"]
        self._lend = lend
        self._plain_kinds = (self._torch.Tensor, self._torch.nn.Parameter)
        self._storages: dict[int, tuple[int | None, int, str]] = {}

    def reduce(self, value: Any) -> Any:
        """What `reducer_override` gives for it."""
        torch, kind = self._torch, type(value)
        if kind in self._plain_kinds and self._is_plain(value):
            gradient = value.grad if value.requires_grad and value.is_leaf else None
            layout = (value.dtype, value.storage_offset(), tuple(value.shape), value.stride())
            learning = (kind is not torch.Tensor, value.requires_grad, gradient)
            return tensor, (self._place(value.untyped_storage()), *layout, *learning)
        if kind is torch.UntypedStorage:
            return storage, (self._place(value), None)
        if kind is torch.TypedStorage:
            return storage, (self._place(value._untyped_storage), value.dtype)
        return NotImplemented

    def _is_plain(self, value: Any) -> bool:
        """PyTorch reduces the others itself, to their storages."""
        is_special = value.is_quantized or value.is_nested or value.is_meta or value.__dict__
        is_dense = value.layout is self._torch.strided
        return is_dense and not (is_special or value.is_conj() or value.is_neg())

    def _place(self, untyped: Any) -> tuple[int | None, int, str]:
        key = untyped._cdata
        if key not in self._storages:
            size, device = untyped.nbytes(), str(untyped.device)
            host = untyped if device == "cpu" else untyped.cpu()
            # Only memory that PyTorch has allocated can be resized.
            is_private = host.resizable() and not host.is_shared()
            memory = _native.Memory(host.data_ptr(), size, (host, untyped))
            self._storages[key] = (self._lend(memory, is_private) if size else None, size, device)
        return self._storages[key]


class Builder:
    """Builds tensors on restored memory."""

    def __init__(self, places: list[tuple[_native.Block, int]]) -> None:
        self._places = places
        self._storages: dict[int, Any] = {}
        self.tensors: list[Any] = []

    def storage(self, place: tuple[int | None, int, str], dtype: Any) -> Any:
        """A storage, which has a type unless `dtype` is `None`."""
        import torch

        index, size, device = place
        if index is None:
            untyped = torch.UntypedStorage(0, device=device)
        elif (untyped := self._storages.get(index)) is None:
            block, offset = self._places[index]
            elements = torch.frombuffer(block, dtype=torch.uint8, count=size, offset=offset)
            untyped = self._storages[index] = elements.to(device).untyped_storage()
        if dtype is None:
            return untyped
        return torch.TypedStorage(wrap_storage=untyped, dtype=dtype, _internal=True)

    def tensor(
        self,
        place: tuple[int | None, int, str],
        dtype: Any,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        is_parameter: bool,
        requires_grad: bool,
        gradient: Any,
    ) -> Any:
        """A dense tensor or parameter."""
        import torch

        untyped = self.storage(place, None)
        built = torch.empty(0, dtype=dtype, device=untyped.device)
        built.set_(untyped, offset, shape, strides)
        if is_parameter:
            built = torch.nn.Parameter(built, requires_grad=False)
        built.requires_grad_(requires_grad).grad = gradient
        self.tensors.append(built)
        return built
