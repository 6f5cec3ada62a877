"""Starts real servers, and drives Chromium as a visitor would. The benchmarks use it too."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
CHROMIUM = (
    os.environ.get("CHROMIUM")
    or shutil.which("chromium")
    or shutil.which("chromium-browser")
    or shutil.which("google-chrome")
)
expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    # Names under .example stand for a host's domain; no other name resolves.
    names = "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*quiet, names])


@contextmanager
def server(command, home, *, cwd=ROOT, **variables):
    """Runs a shell command that serves the app on a free port. Gives its address and process."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PORT": port}
    env |= {"STREAMLIT_SERVER_PORT": port, "STREAMLIT_SERVER_HEADLESS": "true", "DEEPFM_HOME": str(home), **variables}
    process = subprocess.Popen(f"exec env {command}", shell=True, cwd=cwd, env=env, start_new_session=True)
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 60
        while not _answers(url):
            assert process.poll() is None, "The server ended."
            assert time.monotonic() < deadline, "The server did not start."
            time.sleep(0.05)
        yield url, process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        return urllib.request.urlopen(f"{url}/_stcore/health", timeout=2).status == 200
    except OSError:
        return False


def settle(page, title=""):
    """Waits until the page has this in its title and has finished drawing, without an error."""
    expect(page.locator("h1")).to_contain_text(title)
    page.wait_for_timeout(150)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    assert page.get_by_test_id("stException").count() == 0


def go(page, name, title=""):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=name).click()
    settle(page, title)


def box(page, label):
    return page.get_by_test_id("stSelectbox").filter(has=page.get_by_text(label, exact=True))


def choose(page, label, value):
    field = box(page, label).get_by_role("combobox")
    field.click()
    field.fill(value)
    page.get_by_role("option").filter(has_text=value).first.click()


def upload(page, path, which=0):
    page.locator("input[type=file]").nth(which).set_input_files(path)


def download(page, label, folder):
    with page.expect_download(timeout=60_000) as waiting:
        page.get_by_role("button", name=label).click()
    path = folder / waiting.value.suggested_filename
    waiting.value.save_as(path)
    return path
