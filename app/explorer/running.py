"""Shows the visitor's training run while it lasts, redrawing only itself."""

import streamlit as st

from deepfm_core import figures
from explorer.display import chart, literal, refuse
from explorer.jobs import Job, worker
from explorer.workspace import workspace


def in_brief() -> None:
    if (job := workspace().job) and job.active:
        _watch(job, curves=False)


def in_full(page: str, *, curves: bool = False) -> Job | None:
    """The run that belongs on this page. Returns it once it is done."""
    job = workspace().job
    if job is None:
        return None
    if job.active:
        if page in (job.page, "train"):
            with st.container(border=True):
                _watch(job, curves=curves)
    elif job.page == page:
        if job.state == "done":
            return job
        if job.state == "failed":
            refuse(job.error)
        else:
            st.info("Cancelled. Nothing was kept.", icon=":material/cancel:")
    return None


@st.fragment(run_every=0.7)
def _watch(job: Job, *, curves: bool) -> None:
    if not job.active:
        st.rerun()
    progress = job.progress
    if job.state == "waiting":
        status = f"in the queue, with {worker().ahead_of(job)} ahead"
    elif progress is None:
        status = "reading the table"
    else:
        seconds = max(progress.seconds_left, 1)
        status = f"about {seconds:.0f} s left" if seconds < 100 else f"about {seconds / 60:.0f} min left"
    st.progress(min(progress.fraction, 1.0) if progress else 0.0, literal(f"{job.title}: {status}"))
    st.button("Cancel", key="cancel", on_click=job.cancel.set, disabled=job.cancel.is_set())
    if curves and progress and progress.history:
        chart(figures.training_curves(progress.history), "Training curves so far")
