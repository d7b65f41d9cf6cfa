"""Files that go back with the state."""

import contextlib
import gc
import io
import os
import sys
import zlib
from typing import Any

from qoe import _native
from qoe._errors import Error, StateError
from qoe._graph import is_a

_GZIP_MAGIC = b"\x1f\x8b"

# How the wrappers of the standard library refer to the file beneath them.
_LINKS = ("fileobj", "buffer", "raw", "_fp", "fp")


class _File(io.IOBase):
    """What the two kinds of output share."""

    def __init__(self, native: _native.Output, name: str) -> None:
        self._native = native
        self.name = name
        # Only bytes can come from a wrapper that has a buffer.
        self.takes_bytes = False

    @property
    def is_fresh(self) -> bool:
        """Whether the file was empty when it was opened."""
        return self._native.is_fresh()

    def writable(self) -> bool:
        """Always true."""
        return True

    def flush(self) -> None:
        """Lets others see what has been written. A checkpoint does so by itself."""
        self._native.flush()

    def close(self) -> None:
        """Completes the file. The end of the run does so by itself."""
        try:
            super().close()
        finally:
            self._native.close()

    def _write_bytes(self, data: Any) -> int:
        self.takes_bytes = True
        piece = data if type(data) is bytes else bytes(memoryview(data))
        count = len(piece)
        if piece.startswith(_GZIP_MAGIC):
            piece = self._without_gzip(piece)
        self._native.write(piece)
        return count

    def _without_gzip(self, piece: bytes) -> bytes:
        """The runtime compresses a `.gz` itself, since it can go on from a checkpoint."""
        caller = sys._getframe(3)
        if caller.f_code.co_name == "_write_gzip_header":
            if not self.name.endswith(".gz"):
                raise Error(
                    f"only an output whose name ends in .gz can be compressed; rename {self.name!r}"
                )
            wrapper = caller.f_locals["self"]
            wrapper.compress = wrapper.fileobj = _Uncompressed(self)
            return b""
        if self.name.endswith(".gz"):
            try:
                return zlib.decompress(piece, wbits=31)
            except zlib.error:
                return piece
        return piece


class _Uncompressed:
    """Stands in for the compressor of a `GzipFile`, and for the file that gets its header."""

    def __init__(self, output: _File) -> None:
        self.raw = output

    def compress(self, data: Any) -> bytes:
        self.raw._native.write(bytes(data))
        return b""

    def write(self, framing: bytes) -> int:
        return len(framing)

    def flush(self, _mode: int = 0) -> bytes:
        return b""


class TextOutput(_File, io.TextIOBase):
    """A text file from `Run.output`. It also takes bytes, as `gzip` and `numpy.save` write."""

    mode = "w"

    def __init__(
        self, native: _native.Output, name: str, encoding: str, newline: str | None
    ) -> None:
        super().__init__(native, name)
        self._encoding = encoding
        self._newline = newline if newline in ("\r", "\r\n") else None

    @property
    def encoding(self) -> str:  # type: ignore[override]
        """That of the text."""
        return self._encoding

    def write(self, text: str | bytes, /) -> int:
        """Writes all of it, and gives its length."""
        if not isinstance(text, str):
            return self._write_bytes(text)
        lines = text.replace("\n", self._newline) if self._newline else text
        self._native.write(lines.encode(self._encoding))
        return len(text)


class BinaryOutput(_File, io.BufferedIOBase):
    """A binary file from `Run.output`."""

    mode = "wb"

    def __init__(self, native: _native.Output, name: str) -> None:
        super().__init__(native, name)
        self.takes_bytes = True

    def write(self, data: Any, /) -> int:
        """Writes all of it, and gives its length."""
        return self._write_bytes(data)


class Outputs:
    """The outputs of a run, and the wrappers with buffers that the program has put around them."""

    def __init__(self, runtime: _native.Runtime) -> None:
        self._runtime = runtime
        self._files: list[TextOutput | BinaryOutput] = []
        self._wrappers: list[Any] = []
        self._references: list[int] = []
        self.paths: set[str] = set()

    def open(
        self, path: str, mode: str, encoding: str, newline: str | None
    ) -> TextOutput | BinaryOutput:
        """Opens one."""
        if mode not in ("w", "wt", "wb"):
            raise ValueError(
                f"the mode of an output is 'w' or 'wb', and not {mode!r}; a resume goes on in it"
            )
        if "".encode(encoding):
            raise ValueError(f"{encoding!r} would put a mark before every write; use 'utf-8'")
        native = self._runtime.output(path, path.endswith(".gz"))
        file = (
            BinaryOutput(native, path)
            if mode == "wb"
            else TextOutput(native, path, encoding, newline)
        )
        self._files = [it for it in self._files if not it.closed] + [file]
        self.paths.add(os.path.realpath(path))
        return file

    def flush_wrappers(self) -> None:
        """What they hold must be in the file when a stage begins, ends or is saved."""
        if self._references != self._count_references():
            self._wrappers = self._find_wrappers()
            self._references = self._count_references()
        for wrapper in self._wrappers:
            if is_a(wrapper, "bz2", "BZ2File") or is_a(wrapper, "lzma", "LZMAFile"):
                if not wrapper.closed:
                    raise StateError(
                        f"a {type(wrapper).__name__} around an output cannot be saved in its "
                        "middle; write to an output whose name ends in .gz"
                    )
            elif _output_beneath(wrapper) and not wrapper.closed:
                wrapper.flush()

    def close(self) -> None:
        """Completes them all, and keeps a failure for the end of the run."""
        try:
            self.flush_wrappers()
        except (Error, OSError) as error:
            self._runtime.warn(f"an output may lack its last rows: {error}")
            raise
        finally:
            for file in self._files:
                # The runtime knows of a failure.
                with contextlib.suppress(OSError):
                    file.close()

    def _count_references(self) -> list[int]:
        """A search takes long, and no wrapper can be new unless one of these has changed."""
        files = [file for file in self._files if file.takes_bytes]
        return [sys.getrefcount(it) for it in files + self._wrappers]

    def _find_wrappers(self) -> list[Any]:
        kinds = {kind for kind in set(map(type, gc.get_objects())) if issubclass(kind, io.IOBase)}
        streams = (it for it in gc.get_objects() if type(it) in kinds)
        depths = [(depth, it) for it in streams if (depth := _output_beneath(it))]
        return [wrapper for _, wrapper in sorted(depths, key=lambda it: -it[0])]


def _output_beneath(stream: object) -> int:
    """How many links lead from a stream to an open output, or 0 if none do."""
    for depth in range(8):
        if isinstance(stream, TextOutput | BinaryOutput):
            return 0 if stream.closed else depth
        try:
            stream = next(it for link in _LINKS if (it := getattr(stream, link, None)) is not None)
        except (StopIteration, ValueError):
            break
    return 0
