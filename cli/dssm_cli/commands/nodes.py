"""Commands that need no cluster of your own."""

import contextlib
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dssm_reranker as dssm
from dssm_cli import console
from dssm_cli.options import AsJson
from dssm_cli.views import demo as views

plugin = typer.Typer(help="Build the plugin.", no_args_is_help=True, rich_markup_mode=None)

Version = Annotated[str, Option(help="Of OpenSearch, as conda-forge has it: 3.5.0 or 2.19.1.")]

_SHORT_LIVED = ("-XX:TieredStopAtLevel=1", "-XX:-AlwaysPreTouch")
"""The demo ends before Java's optimising compiler could repay its work."""


def demo(
    dataset: Annotated[
        str | None, Option(help="A folder, or msrd to download that. [default: a generated shop]")
    ] = None,
    out: Annotated[Path | None, Option(help="Keep the model, logs and reports in this folder.")] = None,
    labels: Annotated[bool, Option("--labels", help="Train on the labels, not on simulated clicks.")] = False,
    version: Version = "3.5.0",
    on: Annotated[
        str | None, Option(metavar="URL", help="Use this spare cluster instead. Its new index, demo, is left there.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole loop on a throwaway local node."""
    from dssm_plugin import LocalNode

    with tempfile.TemporaryDirectory(prefix="dssm-demo-") as scratch, console.progress() as progress:
        folder = out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        data = dssm.prepare_demo(dataset, folder)
        with contextlib.ExitStack() as stack:
            if not on:
                progress.advance("Starting OpenSearch", 0, None)
                on = stack.enter_context(LocalNode(version, java_options=_SHORT_LIVED)).url
                progress.advance("Starting OpenSearch", 1, 1)
            result = dssm.run_demo(dssm.connect(on), data, folder, labels=labels, progress=progress)
    console.show(result, as_json, lambda result: views.demo(result, dataset, out))


def node(
    version: Version = "3.5.0",
    elasticsearch_home: Annotated[
        Path | None, Option(help="Run this installation instead. It stays unchanged.")
    ] = None,
    port: Annotated[int, Option(min=1, max=65535)] = 9200,
    no_plugin: Annotated[bool, Option("--no-plugin", help="Leave out the plugin.")] = False,
    data: Annotated[Path | None, Option(help="Keep the indexes in this folder. [default: throw them away]")] = None,
    heap: Annotated[str, Option(help="As for java -Xmx.")] = "1g",
    as_json: AsJson = False,
) -> None:
    """Run a local OpenSearch or Elasticsearch on loopback, until Ctrl-C."""
    from dssm_plugin import LocalNode

    starting = "Elasticsearch." if elasticsearch_home else f"OpenSearch {version}. The first run downloads it."
    console.warn(f"Starting {starting}")
    local = LocalNode(
        version, elasticsearch_home=elasticsearch_home, port=port, plugin=not no_plugin, data=data, heap=heap
    )
    with contextlib.suppress(KeyboardInterrupt), local as running:
        ready = f"{running.distribution} is ready at {running.url}. Ctrl-C stops it."
        facts = {"url": running.url, "version": running.version, "plugin": not no_plugin}
        console.show(facts, as_json, lambda _: console.say(ready))
        running.wait()


@plugin.command()
def build(
    out: Annotated[Path, Option(help="The zip to write.")],
    opensearch_home: Annotated[Path | None, Option(help="An installation of the version that your nodes run.")] = None,
    elasticsearch_home: Annotated[Path | None, Option(help="The same, for Elasticsearch.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compile the plugin for one version of OpenSearch or Elasticsearch."""
    from dssm_plugin import ELASTICSEARCH, OPENSEARCH, Distribution, build_plugin

    home = opensearch_home or elasticsearch_home
    if home is None or (opensearch_home and elasticsearch_home):
        raise typer.BadParameter("Give either --opensearch-home or --elasticsearch-home.")
    engine = build_plugin(Distribution.at(home, OPENSEARCH if opensearch_home else ELASTICSEARCH), out)
    name = engine.product.name
    lines = (
        f"Built {out} for {engine}. On each node in turn, run this and restart:",
        f"  bin/{name}-plugin install {out.absolute().as_uri()}",
    )
    console.show({"zip": str(out), f"{name}_version": engine.version}, as_json, lambda _: console.say(*lines))
