"""Training runs, one at a time, in a thread that outlives any page and never calls Streamlit."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import streamlit as st

from deepfm_core.errors import Cancelled, InputError
from deepfm_core.model.loop import Progress
from explorer.hosting import MOST_PARAMETERS


@dataclass(eq=False)
class Job:
    title: str
    page: str  # Where its result is shown.
    work: Callable[["Job"], Any] | None
    state: str = "waiting"  # Then "running", and "done", "failed" or "cancelled".
    progress: Progress | None = None
    result: Any = None
    error: str = ""
    seen: bool = False  # Its page has acted on the result.
    cancel: threading.Event = field(default_factory=threading.Event)

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running") and not (self.state == "waiting" and self.cancel.is_set())

    @property
    def hooks(self) -> dict[str, Any]:
        """Keywords that tie a library call to this job."""
        return {"progress": lambda progress: setattr(self, "progress", progress), "cancel": self.cancel}

    @property
    def limited_hooks(self) -> dict[str, Any]:
        return self.hooks | {"most_parameters": MOST_PARAMETERS}

    def run(self) -> None:
        try:
            if self.cancel.is_set() or self.work is None:
                raise Cancelled
            self.state = "running"
            self.result, self.state = self.work(self), "done"
        except Cancelled:
            self.state = "cancelled"
        except InputError as error:
            self.error, self.state = str(error), "failed"
        except Exception:
            logging.getLogger(__name__).exception("%s failed", self.title)
            self.error, self.state = "It failed unexpectedly. The server's log has the details.", "failed"
        finally:
            self.work = None  # It holds the table.


class Worker:
    def __init__(self) -> None:
        self._queue: SimpleQueue[Job] = SimpleQueue()
        self._jobs: list[Job] = []
        threading.Thread(target=self._serve, name="training", daemon=True).start()

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        self._queue.put(job)

    def ahead_of(self, job: Job) -> int:
        jobs = list(self._jobs)
        return sum(other.active for other in jobs[: jobs.index(job)]) if job in jobs else 0

    def _serve(self) -> None:
        while True:
            self._queue.get().run()
            self._jobs.pop(0)


@st.cache_resource(show_spinner=False)
def worker() -> Worker:
    return Worker()
