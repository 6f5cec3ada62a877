"""Run by .ci/package, on a copy of the project installed outside the checkout."""

import os
import subprocess
from pathlib import Path

from driving import expect, go, server, settle


def test_the_installed_app_opens_the_demo_with_its_own_settings(visitor, tmp_path):
    venv = Path(os.environ["DEEPFM_INSTALLED"])
    [packages] = venv.glob("lib/*/site-packages")
    assert not {"app", "assets", "explorer"} & {path.name for path in packages.iterdir()}
    where = subprocess.check_output(
        [venv / "bin/python", "-c", "import deepfm_core; print(deepfm_core.__file__)"], cwd=tmp_path, text=True
    )
    assert where.startswith(str(packages))
    with server(f"{venv}/bin/deepfm app", tmp_path / "home", cwd=tmp_path) as (url, _):
        page = visitor(url)
        settle(page, "Will this flight be late?")
        go(page, "Walkthrough", "What is predicted?")
        page.mouse.move(0, 0)
        expect(page.get_by_role("button", name="Next")).to_have_css("background-color", "rgb(74, 92, 208)")
        go(page, "Train", "learn from")
        expect(
            page.get_by_text("Nothing leaves this machine")
        ).to_be_visible()  # Said only on loopback, under local names.
