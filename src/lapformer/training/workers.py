"""Processes that take each step together on a CPU, and meet only where they need a sum.

PyTorch's own threads meet after every operation, so all stand still whenever the system gives
one's core to another program. Threads of ours would spend their gain on the interpreter's lock.
`multiprocessing` would run the user's script again, and fill a container's small /dev/shm.
"""

import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import accumulate
from typing import IO, Any, NamedTuple

import torch
from torch import Tensor

from lapformer.errors import LapformerError
from lapformer.hardware import torch_threads, tune_allocator

ALIGNMENT = 64  # bytes

Work = Callable[[int, int], Tensor]  # given the step and the worker's number

# Signals are for the leader, which ends the step and saves it. Whatever a library prints goes to
# stderr, and leaves the pipe to us.
_HELPER = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pipe = os.dup(1)
os.dup2(2, 1)
sys.path[:] = sys.argv[1:]
from {__name__} import _serve
_serve(pipe)
"""


class _Pipe(NamedTuple):
    incoming: IO[bytes]
    outgoing: IO[bytes]

    def send(self, message: object) -> None:
        pickle.dump(message, self.outgoing)
        self.outgoing.flush()

    def receive(self) -> Any:
        message = pickle.load(self.incoming)
        if isinstance(message, Exception):
            raise message
        return message


_add_up: ContextVar[Callable[[Tensor], Tensor] | None] = ContextVar("add_up", default=None)


def sum_over_workers(term: Tensor) -> Tensor:
    """Wait for the other workers' terms. Outside a team, the term itself."""
    add_up = _add_up.get() if term.is_cpu else None
    return add_up(term) if add_up else term


class Team:
    """This process as worker 0, and helpers that each have a copy of the work.

    Args:
        shared: The work's tensors that all must see. They are moved into common memory.
    """

    def __init__(self, work: Work, shared: Sequence[Tensor], size: int, cores_each: int) -> None:
        self._work, self._thread = work, torch_threads(1, cores_each)
        self._pipes: list[_Pipe] = []
        helpers: list[subprocess.Popen[bytes]] = []
        self.dismiss = weakref.finalize(self, _dismiss, helpers)
        if size == 1:
            return
        sizes = [-(-tensor.nbytes // ALIGNMENT) * ALIGNMENT for tensor in shared]
        *offsets, length = accumulate(sizes, initial=0)
        with _nameless_file() as file:
            file.truncate(length)
            handle = uuid.uuid4().hex if sys.platform == "win32" else file.fileno()
            memory = _map(handle, length)
            helpers.extend(_start_helper(handle) for _ in range(size - 1))
        places = {}
        for tensor, offset in zip(shared, offsets, strict=True):
            place = offset, tensor.dtype, tensor.shape
            tensor.data = _view(memory, *place).copy_(tensor.detach())
            places[tensor.data_ptr()] = place

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> object:
                return places.get(value.data_ptr()) if type(value) is Tensor else None

        self._pipes = [_Pipe(helper.stdout, helper.stdin) for helper in helpers]  # type: ignore[arg-type]
        for number, pipe in enumerate(self._pipes, start=1):
            pipe.send((handle, length, number, cores_each))
            Pickler(pipe.outgoing).dump(work)
            pipe.outgoing.flush()
        for pipe in self._pipes:
            pipe.receive()  # it is ready

    def __call__(self, step: int) -> Tensor:
        """Have every worker do the step, and return what this one's gives."""
        try:
            return self._thread.submit(self._lead, step).result()
        except (EOFError, BrokenPipeError) as error:
            raise LapformerError(
                "A worker process was killed, perhaps for lack of memory. "
                "Run the same command to continue from the last checkpoint."
            ) from error

    def _lead(self, step: int) -> Tensor:
        token = _add_up.set(self._add_up if self._pipes else None)
        try:
            for pipe in self._pipes:
                pipe.send(step)
            result = self._work(step, 0)
            for pipe in self._pipes:
                pipe.receive()  # it has finished
            return result
        finally:
            _add_up.reset(token)

    def _add_up(self, term: Tensor) -> Tensor:
        # In the workers' order, so that rounding is the same in every run.
        total = sum((pipe.receive() for pipe in self._pipes), term.numpy())
        for pipe in self._pipes:
            pipe.send(total)
        return torch.as_tensor(total)


def _start_helper(handle: int | str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _HELPER, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=[handle] if isinstance(handle, int) else [],
    )


def _serve(descriptor: int) -> None:
    """A helper's life. It ends when the leader's end of the pipe closes, however that happens."""
    pipe = _Pipe(sys.stdin.buffer, os.fdopen(descriptor, "wb"))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: tuple[int, torch.dtype, torch.Size]) -> Tensor:
            return _view(memory, *place)

    def add_up(term: Tensor) -> Tensor:
        pipe.send(term.numpy())
        return torch.as_tensor(pipe.receive())

    try:
        handle, length, number, cores = pipe.receive()
        tune_allocator()
        torch.set_num_threads(cores)
        memory = _map(handle, length)
        work = Unpickler(pipe.incoming).load()
        _add_up.set(add_up)
        while True:
            pipe.send(None)
            work(pipe.receive(), number)
    except Exception as error:
        with suppress(OSError):
            pipe.send(error)
    finally:
        os._exit(0)


def _dismiss(helpers: Sequence[subprocess.Popen[bytes]]) -> None:
    for helper in helpers:
        helper.kill()
        with suppress(OSError):
            helper.communicate()


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("lapformer"), "r+b")
    return tempfile.TemporaryFile()


def _map(handle: int | str, length: int) -> mmap.mmap:
    """Windows shares memory by a name, and the others by an open file."""
    if sys.platform == "win32":
        return mmap.mmap(-1, length, tagname=handle)
    return mmap.mmap(int(handle), length)


def _view(memory: mmap.mmap, offset: int, dtype: torch.dtype, shape: torch.Size) -> Tensor:
    return torch.frombuffer(memory, dtype=dtype, count=shape.numel(), offset=offset).view(shape)
