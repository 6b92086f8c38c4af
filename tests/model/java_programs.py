"""Runs this folder's Java programs against the plugin's jar, with no node."""

import contextlib
import json
import subprocess
import tempfile
import zipfile
from pathlib import Path

from dssm_plugin import Distribution
from dssm_plugin.node_home import cached_plugin


@contextlib.contextmanager
def java_program(name, version, *arguments):
    """Gives a function that sends the program one line of JSON, and returns the line that it answers with."""
    engine = Distribution.of_opensearch(version)
    home, jdk = engine.home, engine.jdk()
    with tempfile.TemporaryDirectory() as scratch:
        with zipfile.ZipFile(cached_plugin(engine)) as plugin:
            jar = plugin.extract("dssm-rerank.jar", scratch)
        command = [jdk / "bin/java", "-cp", f"{home}/lib/*:{jar}", Path(__file__).with_name(name), *arguments]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:

            def ask(**question):
                print(json.dumps(question), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield ask
