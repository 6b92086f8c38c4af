"""Self-contained HTML reports. Every value is escaped, and a page runs no script and loads nothing."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_reranker.errors import InvalidInput
from dssm_reranker.evaluation.comparison import Evaluation
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.experiments.analysis import Report
from dssm_reranker.experiments.definition import METRIC_NAMES, amount
from dssm_reranker.hints import in_cli_terms
from dssm_reranker.reports.examples import Example


@dataclass(frozen=True)
class Detail:
    """What the page shows of one model, beyond its figures. All of it is in nDCG@10."""

    changes: PerQuery
    sweep: Mapping[float, Difference]
    """The gain at each weight."""
    helped: list[Example]
    hurt: list[Example]
    """Both by traffic: the change, times the query's searches."""
    share_helped: float
    share_hurt: float
    """Both of the searches."""
    first_is_right: tuple[float, float]
    """The share of searches whose first hit is one of their best documents: by BM25, and reranked."""


def check_page_path(path: Path | None) -> None:
    """Makes sure that a page can be written to `path`, before the work that would fill it.

    It makes the page's folder. Raises `InvalidInput` if `path` is a folder itself, or its folder can't be written to.
    """
    if path is None:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidInput(f"Can't write a page to {path}. Give `html` the name of a file.")


def write_evaluation_page(
    path: Path, index: str, judgments: str, result: Evaluation, details: Sequence[Detail]
) -> None:
    """Writes the page that compares models with BM25. `details` has an entry for each of the result's models."""
    models = list(zip(result.models, details, strict=True))
    write_page(path, "evaluation.html", index=index, judgments=judgments, result=result, models=models)


def write_experiment_page(path: Path, report: Report, examples: Sequence[Example]) -> None:
    """Writes the page that gives an experiment's verdict, and each arm's figures."""
    write_page(
        path,
        "experiment.html",
        report=report,
        experiment=report.experiment,
        names=METRIC_NAMES,
        amount=amount,
        examples=examples,
    )


def write_page(path: Path, template: str, **values: object) -> None:
    """Fills one of this folder's templates."""
    # Here, because matplotlib takes most of a second to import, and only a page needs it.
    import jinja2

    from dssm_reranker.reports import plots

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["thousands"] = "{:,.0f}".format
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["signed"] = "{:+.1%}".format
    environment.filters["advice"] = in_cli_terms
    page = environment.get_template(template).render(plots=plots, **values)
    path.write_text(page, encoding="utf-8", errors="replace")
