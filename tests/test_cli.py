import io
import subprocess
import sys

import pandas as pd
import pytest
from tables import shop, trained

import deepfm_core as dfm
from deepfm_core.cli import main
from deepfm_core.data import threads


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    shop().to_csv("shop.csv", index=False)
    trained().save("shop.deepfm")
    return lambda line: (main(line.split()), *capfd.readouterr())


def test_train_then_evaluate(run):
    code, out, err = run(
        "train shop.csv --label bought -o m.deepfm --drop likes,joined --hidden 8,4 --types spend=scaled "
        "--noun customer"
    )
    model = dfm.load("m.deepfm")
    expected = dfm.train(shop(), "bought", drop=["likes", "joined"], hidden=(8, 4), types={"spend": "scaled"})
    assert (code, model.words.nouns, model.training) == (0, "customers", expected.training)
    assert "Training 100%" in err
    assert f"AUC {model.training.held_out.auc:.4f}" in out
    out = run("evaluate m.deepfm shop.csv")[1]
    assert "600 rows held out" in out
    assert f"{model.training.held_out.auc:.4f}" in out


def test_score_keeps_rows_order_and_cells(run):
    table = shop(50, seed=1).assign(code="007", probability="1.50", note="=1+1", plan=["Pro", "Gold"] * 25)
    table.iloc[:, ::-1].rename(columns={"city": "CITY"}).to_csv("new.csv", index=False)
    code, out, err = run("score shop.deepfm new.csv")
    scored = pd.read_csv(io.StringIO(out), dtype=str)
    assert code == 0
    assert scored[["code", "probability", "note"]].drop_duplicates().to_numpy().tolist() == [["007", "1.50", "'=1+1"]]
    assert scored["deepfm_probability"].astype(float).tolist() == pytest.approx(
        trained().score(table)["probability"].tolist()
    )
    assert '"plan": unseen or too rare to learn in 50.00% of rows' in err


def test_columns_in_threads_are_read_and_written_alike(run, monkeypatch):
    table, scored = dfm.read_table("shop.csv"), run("score shop.deepfm shop.csv")
    monkeypatch.setattr(threads, "FEWEST", 0)
    pd.testing.assert_frame_equal(dfm.read_table("shop.csv"), table)
    assert run("score shop.deepfm shop.csv") == scored


def test_the_garbage_collector_is_on_again_after_the_imports():
    script = "import gc; from deepfm_core.cli import main; main(['score', 'no', 'no']); print(gc.isenabled())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True\n"


def test_columns_and_compare(run):
    assert "likes   yes   tags" in run("columns shop.csv --label bought")[1]
    code, out, _ = run("compare shop.csv --label bought --kinds lr,fm -o models")
    assert code == 0
    assert all(name in out for name in ("Logistic regression", "Boosted trees", "±"))
    assert not dfm.load("models/fm.deepfm").has_deep


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nothing.csv --label y -o m", "nothing.csv"),
        ("train shop.csv --label nope -o m", 'lacks the column "nope"'),
        ("train shop.csv --label city -o m", "Say which count as positive"),
        ("train shop.csv --label bought -o shop.csv", "one of the inputs"),
        ("train shop.csv --label bought -o m --hidden wide", "hidden must be"),
        ("score shop.csv shop.csv", "not a DeepFM Explorer model"),
        ("score shop.deepfm shop.deepfm", "shop.deepfm"),
        ("score shop.deepfm shop.csv -o shop.csv", "one of the inputs"),
        ("report shop.deepfm shop.csv -o nowhere/r.html", "does not exist"),
        ("compare shop.csv --label bought --kinds xgboost", "kind cannot be"),
        ("app missing.deepfm", "Cannot open"),
    ],
)
def test_bad_input_gives_the_cause_and_changes_nothing(run, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, _, err = run(line)
    assert code == 1
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "deepfm_core", "train", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--label" in done.stdout
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"torch", "pandas", "numpy", "pyarrow"}


def test_declared_categories_are_read_as_written_in_training_and_scoring(run):
    table = shop().assign(version=lambda t: t["bought"].map({"yes": "1.10", "no": "1.1"}).mask(t.index % 3 == 0, "1.2"))
    table.assign(ids=["114,100,103", "100,103", "114", "103,114"] * 750).to_csv("v.csv", index=False)
    assert run("train v.csv --label bought -o m.deepfm --types version=category --epochs 1")[0] == 0
    model = dfm.load("m.deepfm")
    assert [set(field.values) for field in model.schema.fields[-2:]] == [{"1.1", "1.10", "1.2"}, {"100", "103", "114"}]
    assert "600 rows held out" in run("evaluate m.deepfm v.csv")[1]
    scored = pd.read_csv(io.StringIO(run("score m.deepfm v.csv")[1]))
    expected = model.score(dfm.read_table("v.csv", text=model.text_columns))
    assert scored["logit"].tolist() == pytest.approx(expected["logit"].tolist(), abs=1e-5)
