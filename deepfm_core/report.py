"""The story as one HTML file that needs no network, and shows no real row or rare value."""

from html import escape

import pandas as pd
from plotly.offline import get_plotlyjs

from deepfm_core.errors import NO_SKILL
from deepfm_core.explain.study import PRIVATE_FLOOR, Study
from deepfm_core.figures.style import CONFIG
from deepfm_core.model.model import Model
from deepfm_core.story import STEPS

_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
# The column is no wider than a printed page, so that charts drawn for the screen fit on paper as they are.
_STYLE = """
body { font: 17px/1.5 system-ui, sans-serif; color: #22252b; background: #fff; }
body { max-width: 680px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 2em; line-height: 1.2; } h2 { font-size: 1.3em; margin: 1.8em 0 0.4em; }
h1, p { overflow-wrap: anywhere; } section { break-inside: avoid; } small { color: #5d626d; }
.caution { background: #fff4d6; padding: 0.7em 1em; border-radius: 6px; }
@page { margin: 14mm; } @media print { body { margin: 0 auto; padding: 0; font-size: 11pt; } }
"""


def report_html(model: Model, table: pd.DataFrame | None = None, *, test: pd.DataFrame | None = None) -> str:
    return render(Study(model, table, test=test, private=True))


def render(study: Study) -> str:
    assert study.private
    words, sections = study.model.words, []
    for number, step in enumerate(STEPS, 1):
        said, figure = step.tell(study, study.example())
        if step is STEPS[-1]:
            said.insert(0, f"This {words.noun} is made up, from common values.")
        chart = ""
        if figure is not None:
            figure.update_layout(template="plotly_white", font_family="system-ui, sans-serif")
            if step.page != "interactions":  # So that two steps fit a printed page.
                figure.update_layout(height=min(figure.layout.height, 300 if number == 1 else 350))
            chart = figure.to_html(
                full_html=False, include_plotlyjs=False, config=CONFIG, div_id=f"chart-{number}",
                default_height=f"{figure.layout.height}px",
            )  # fmt: skip
        sections.append(f"<section><h2>{number}. {step.title}</h2><p>{escape(' '.join(said))}</p>{chart}</section>")
    caution = "" if study.skilful else f'<p class="caution">{NO_SKILL}</p>'
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">
<title>{escape(words.title)}</title><style>{_STYLE}</style><script>{get_plotlyjs()}</script></head>
<body><h1>{escape(words.title)}</h1><p><small>{escape(words.source)}</small></p>{caution}{"".join(sections)}
<p><small>Made with DeepFM Explorer. This report holds totals and averages only: no real row, and no value
seen in fewer than {PRIVATE_FLOOR} rows.</small></p></body></html>
"""
