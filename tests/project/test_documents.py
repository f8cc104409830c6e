"""The code in the README and the manual runs, and does what the page says."""

import re
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")
ROOT = Path(__file__).parents[2]
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in p.read_text("utf-8")
]
# What must hold among a page's own variables once it has run.
CLAIMS = {
    "README.md": """(
        min(m.score(X[200:], y[200:]) for m in (pipeline, synergy)) > 0.9
        and (telm.transduction_ == digits[:1200]).mean() > 0.8
        and student.score(halves[1200:], digits[1200:]) > 0.7
        and 0.1 < chosen.mean() < 0.3
    )""",
    "comparing.md": "min(s.mean() for s in result.by_metric['roc_auc'].scores.values()) > 0.93",
    "elm.md": "elm.score(X_test, y_test) > 0.95 and model.score(X, y) > 0.97",
    "index.md": "model.score(X[300:], y[300:]) > 0.9",
    "papers.md": "min(m.fit(X, y, X_priv=X_priv).score(X, y) for m in (kt, skt)) > 0.9",
    "pipelines.md": """(
        stack.score(X, y) > 0.9 and search.best_score_ > 0.9 and grouped.best_score_ > 0.7
        and 0.88 < sets[np.arange(100), labels[300:], 0].mean()
    )""",
    "pitfalls.md": "result.metric == 'neg_brier_score' and 'shuffled' in result.scores",
    "privileged.md": """(
        len(model.transfer_scores_) == 10
        and model.score(X[100:], y[100:]) > 0.9
        and min(m.score(X[100:], y[100:]) for m in (svm_plus, distilled)) > 0.88
        and qsar.score(bits[200:], active[200:]) > 0.9
    )""",
    "reporting.md": """(
        0.84 < coverage < 0.97
        and list(importances.nlargest(2).index) == ['dose', 'site']
        and (np.diff(by_dose) > 0).all() and by_site[0] > by_site[1]
        and np.allclose(
            explanation.values.sum(1) + explanation.base_values, model.predict(X_new[:3])
        )
        and 'student' in several.estimators_[1].weights_
    )""",
    "saving.md": """(
        all((m.predict_proba(X) == model.predict_proba(X)).all() for m in (loaded, received))
        and (received.predict_set(X) == model.predict_set(X)).all()
        and (shared.should_measure(X) == two_stage.should_measure(X)).all()
    )""",
    "survival.md": """(
        model.score(X[300:], y[300:]) > 0.66 and competing.causes_.tolist() == ['death', 'relapse']
    )""",
    "synergy.md": "model.score(X[300:], y[300:]) > 0.85 and 'student' in model.weights_",
    "teaching.md": """(
        model.score(halves[1200:], truth[1200:]) > 0.7
        and linear.score(halves[1200:], truth[1200:]) > 0.6
    )""",
    "two_stages.md": "model.score(X_new, y_new, X_priv=measured) > model.score(X_new, y_new)",
    "tables.md": "model[0].describe() == {'dose': 'numbers in mg', 'site': '2 categories'}",
    "transduction.md": "(model.transduction_ == truth).mean() > 0.97",
}
PEERS = {"reporting.md": "shap", "survival.md": "sksurv"}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_runs_from_top_to_bottom(page):
    pytest.importorskip(PEERS.get(page.name, "sidelearn"))
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)
    assert eval(CLAIMS[page.name], namespace)
