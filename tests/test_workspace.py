"""What visitors hold, and the queue that they share."""

import threading
import time

import pytest
from explorer.entries import Contents
from explorer.hosting import MOST_MODELS, Hosting
from explorer.jobs import Job, Worker
from explorer.workspace import Upload, Visitors
from tables import shop, trained

import deepfm_core as dfm


def visitors(folder=None, budget=10**9):
    return Visitors(Hosting(folder is not None, None, None, {}, frozenset(), (), budget, folder))


def test_models_outlive_a_restart_for_their_browser_only_until_deleted(tmp_path):
    visitors(tmp_path).workspace("mine").add("Shop", Contents(trained(), shop()))
    restarted = visitors(tmp_path)
    assert not restarted.workspace("theirs").entries
    [entry] = restarted.workspace("mine").entries.values()
    assert (entry.name, entry.study.evaluation.scope) == ("Shop", "held-out")
    restarted.workspace("mine").delete(entry)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_host_bounds_and_forgets_what_visitors_hold():
    host = visitors(budget=1_000_000)
    own = host.workspace("mine")
    for _ in range(MOST_MODELS):
        own.add("Shop", Contents(trained()))
    assert len({entry.name for entry in own.entries.values()}) == MOST_MODELS
    with pytest.raises(dfm.InputError, match="Delete one"):
        own.add("Shop", Contents(trained()))
    with pytest.raises(dfm.InputError, match="no room"):
        host.workspace("theirs").hold("train", Upload("big", shop(20_000)))
    host.forget(time.monotonic() - 60)
    assert host.workspace("mine").entries
    host.forget(time.monotonic() + 1)
    assert not host.workspace("mine").entries


def test_jobs_queue_cancel_and_fail_in_turn():
    worker, go, done = Worker(), threading.Event(), threading.Event()
    works = [lambda _: go.wait(60), lambda _: 1, lambda _: dfm.train(shop(), "nope"), lambda _: done.set()]
    jobs = [Job("Training", "train", work) for work in works]
    for job in jobs:
        worker.submit(job)
    assert worker.ahead_of(jobs[2]) == 2
    jobs[1].cancel.set()
    assert worker.ahead_of(jobs[2]) == 1
    go.set()
    assert done.wait(60)
    assert [job.state for job in jobs[:3]] == ["done", "cancelled", "failed"]
    assert '"nope"' in jobs[2].error
