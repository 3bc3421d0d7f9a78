"""The program of one warm worker: `python -m nasflow.engines.pool_process SEARCH SLOT`.

It reads a job a line on standard input and writes a message a line on standard output, both as JSON.
"""

import os
import sys
from queue import SimpleQueue
from threading import Thread

from nasflow.engines.pool import Job, Message
from nasflow.errors import NasflowError
from nasflow.search.tickets import Ticket
from nasflow.store import open_store


def serve(location: str, slot: int) -> None:
    # Whatever a library prints must not reach the channel.
    channel = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    jobs: SimpleQueue[Job] = SimpleQueue()
    Thread(target=_listen, args=(jobs,), daemon=True).start()

    def send(message: Message) -> None:
        try:
            print(message.model_dump_json(), file=channel, flush=True)
        except BrokenPipeError:
            os._exit(0)

    from nasflow.engines.worker import Worker  # slow, so only once the listener can end the process

    worker = None
    try:
        worker = Worker(open_store(location), slot)
        send(Message(kind="ready"))
        while True:
            job = jobs.get()
            worker.work(Ticket.parse(job.ticket), job.threads, lambda p: send(Message(kind="epoch", point=p)))
            send(Message(kind="done"))
    except NasflowError as error:
        send(Message(kind="error", error=str(error)))
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        if worker is None:
            send(Message(kind="error", error=f"a worker cannot start: {reason}"))
        else:  # the pool replaces this process
            print(f"worker {slot} gives up: {reason}", file=sys.stderr, flush=True)
    os._exit(1)


def _listen(jobs: SimpleQueue[Job]) -> None:
    for line in sys.stdin:
        jobs.put(Job.model_validate_json(line))
    os._exit(0)  # the pool has closed the pipe or been killed: never outlive it


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
