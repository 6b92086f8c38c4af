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

plugin = typer.Typer(help="Build the OpenSearch plugin.", no_args_is_help=True, rich_markup_mode=None)

Version = Annotated[str, Option(help="Of OpenSearch, as conda-forge has it: 3.5.0 or 2.19.1.")]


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
                on = stack.enter_context(LocalNode(version)).url
                progress.advance("Starting OpenSearch", 1, 1)
            result = dssm.run_demo(dssm.connect(on), data, folder, labels=labels, progress=progress)
    console.show(result, as_json, lambda result: views.demo(result, dataset, out))


def node(
    version: Version = "3.5.0",
    port: Annotated[int, Option(min=1, max=65535)] = 9200,
    no_plugin: Annotated[bool, Option("--no-plugin", help="Leave out the plugin.")] = False,
    data: Annotated[Path | None, Option(help="Keep the indexes in this folder. [default: throw them away]")] = None,
    heap: Annotated[str, Option(help="As for java -Xmx.")] = "1g",
    as_json: AsJson = False,
) -> None:
    """Run a local OpenSearch on loopback, until Ctrl-C."""
    from dssm_plugin import LocalNode

    console.warn(f"Starting OpenSearch {version}. The first run downloads it.")
    with (
        contextlib.suppress(KeyboardInterrupt),
        LocalNode(version, port=port, plugin=not no_plugin, data=data, heap=heap) as running,
    ):
        ready = f"OpenSearch {running.version} is ready at {running.url}. Ctrl-C stops it."
        facts = {"url": running.url, "version": running.version, "plugin": not no_plugin}
        console.show(facts, as_json, lambda _: console.say(ready))
        running.wait()


@plugin.command()
def build(
    opensearch_home: Annotated[Path, Option(help="An installation of the version that your nodes run.")],
    out: Annotated[Path, Option(help="The zip to write.")],
    as_json: AsJson = False,
) -> None:
    """Compile the plugin for one version of OpenSearch."""
    from dssm_plugin import build_plugin

    engine = build_plugin(opensearch_home, out)
    lines = (
        f"Built {out} for OpenSearch {engine}. On each node in turn, run this and restart:",
        f"  bin/opensearch-plugin install {out.absolute().as_uri()}",
    )
    console.show({"zip": str(out), "opensearch_version": engine}, as_json, lambda _: console.say(*lines))
