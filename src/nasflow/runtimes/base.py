"""The runtime interface. Every runtime starts from an ONNX file, in floats or with int8 marked in it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from numpy.typing import NDArray

from nasflow.errors import InputError

CPU = "CPUExecutionProvider"  # Every runtime takes this value of `latency.provider` for its CPU.


class Session(Protocol):
    """A model of images that is ready to run.

    predict.py gets a copy of its class, which must therefore need only NumPy and the runtime's own package.
    """

    input_shape: list[int]  # Both shapes leave out the batch.
    output_shape: list[int]
    description: str  # This names the device, the runtime's version and whatever else decides the speed.

    def __init__(self, files: Sequence[bytes], threads: int, provider: str = CPU, inner: Sequence[str] = ()) -> None:
        """Open an ONNX file, or the runtime's own files. The tensors named in `inner` become further outputs."""

    def __call__(self, images: NDArray[Any]) -> list[NDArray[Any]]: ...


class Runtime(ABC):
    """An inference runtime, with the threads and the device that it is to use."""

    session: ClassVar[type[Session]]
    # These name its ways of quantising. A search times and ships the first, and `export --int8` tries them all.
    recipes: ClassVar[Sequence[str]] = ()
    file_names: ClassVar[Sequence[str]] = ()  # These name the files of its own format, if it has one.
    runs_in_caller: ClassVar[bool] = True  # With one thread it computes on the caller's, whose clock can then time it.

    def __init__(self, threads: int = 1, provider: str = CPU) -> None:
        self.threads, self.provider = threads, provider

    def open(self, model: bytes, inner: Sequence[str] = ()) -> Session:
        return self.session([model], self.threads, self.provider, inner)

    @abstractmethod
    def require(self, quantises: bool = False) -> None:
        """Raise an InputError, with the cure, unless this machine can run models and, if asked, quantise them."""

    def quantised(self, model: bytes, images: Sequence[NDArray[Any]], recipe: str) -> bytes:
        """Return the ONNX file in int8, with ranges from these batches. The last layer must stay in floats."""
        raise InputError(f"{type(self).__name__} cannot quantise; remove latency.precision")

    def converted(self, model: bytes) -> list[bytes]:
        """Return an ONNX file as the contents of `file_names`."""
        return []
