"""What surrounds every page: the login, the choice of model, the training in progress, and errors."""

from contextlib import suppress

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from deepfm_core.errors import NO_SKILL, InputError
from explorer import links, running
from explorer.display import Halt, refuse, warn
from explorer.entries import Entry, served
from explorer.hosting import hosting
from explorer.workspace import remember_browser, workspace


def run(page: StreamlitPage) -> None:
    try:
        if _admitted():
            _show(page)
    except InputError as error:
        refuse(error)


def entry() -> Entry:
    """The model that is open."""
    id = st.session_state["open"]
    return workspace().entries.get(id) or served().get(id) or next(iter(served().values()))


def open_entry(id: str) -> None:
    links.touch()
    st.session_state["open"] = id


def _show(page: StreamlitPage) -> None:
    link = links.begin(page.url_path)
    _choose_model(link)
    shown = entry()
    with st.sidebar:
        if (job := workspace().job) and page.url_path not in ("train", job.page):
            running.in_brief()
        remember_browser()
        links.keep_history_short()
    notices = st.empty()
    try:
        if page.url_path != "train" and not shown.study.skilful:
            with notices:
                warn(NO_SKILL)
        with suppress(Halt):
            page.run()
        shown.warm_up()
    except InputError as error:
        # A host's own files and their paths are not for its visitors to hear about.
        if shown.private:
            print(f"DeepFM Explorer: {error}", flush=True)
        refuse("This page cannot be shown. The server's log says why." if shown.private else error)
    if links.finish(public=shown.served):
        notices.info(
            "Part of this link no longer matches what is here, so the nearest view is shown.",
            icon=":material/link_off:",
        )


def _choose_model(link: links.Link) -> None:
    own, hosted, state = workspace(), served(), st.session_state
    default = next(iter(hosted))
    if link.incoming and "model" in link.incoming:
        asked = link.incoming.pop("model")
        link.stale = asked not in hosted
        state["open"] = default if link.stale else asked
    state.setdefault("open", own.current or default)
    link.entry = state["open"] = state["picker"] = entry().id
    own.current = None if entry().served else link.entry
    link.outgoing["model"] = link.entry
    names = {id: one.name for id, one in (hosted | own.entries).items() if "." not in id or id == link.entry}
    if len(names) > 1:
        st.sidebar.selectbox(
            "Model",
            list(names),
            format_func=names.__getitem__,
            key="picker",
            on_change=lambda: open_entry(state["picker"]),
        )


def _admitted() -> bool:
    if not (allowed := hosting().login):
        return True
    if not st.user.get("is_logged_in"):
        st.title("DeepFM Explorer", anchor=False)
        st.button("Log in", type="primary", on_click=st.login)
        return False
    email = str(st.user.get("email", "")).lower() if st.user.get("email_verified", True) else ""
    st.sidebar.button("Log out", on_click=st.logout)
    if {"*", email, f"@{email.partition('@')[2]}"}.isdisjoint(allowed):
        raise InputError("Your account is not among those that may open this site.")
    return True
