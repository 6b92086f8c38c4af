"""A real OpenSearch node on loopback, for demos, tests and benchmarks."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from dssm_plugin import conda
from dssm_plugin.build import PLUGIN_NAME
from dssm_plugin.errors import NodeError
from dssm_plugin.node_home import cached_plugin, lay_out_home
from dssm_plugin.node_user import NodeUser

DEFAULT_VERSION = "3.5.0"
_FULL_VERSIONS = {"2": "2.19.1", "2.19": "2.19.1", "3": DEFAULT_VERSION, "3.5": DEFAULT_VERSION}
_START_SECONDS = 240
_STOP_SECONDS = 20


def free_port() -> int:
    """Find a port on loopback that nothing listens on now."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def install_opensearch(version: str = DEFAULT_VERSION) -> Path:
    """Return the home of a cached OpenSearch, installed from conda-forge on first use."""
    version = _FULL_VERSIONS.get(version, version)
    # 2.19 needs the security manager, which JDKs after 21 disable.
    return conda.install(f"opensearch-{version}", [f"opensearch=={version}", "openjdk=21"]) / "libexec/opensearch"


class LocalNode:
    """A node that runs for the length of a `with` block. Its data is thrown away, unless kept in `data`.

    `settings` go into opensearch.yml, and `other_plugins` are zips. To add files to `home` first, call `prepare`,
    `start` and `close` yourself.
    """

    def __init__(
        self,
        version: str = DEFAULT_VERSION,
        *,
        port: int | None = None,
        plugin: bool = True,
        data: Path | None = None,
        heap: str = "1g",
        settings: Mapping[str, Any] | None = None,
        other_plugins: Sequence[Path] = (),
        java_options: Sequence[str] = (),
    ) -> None:
        self.version = _FULL_VERSIONS.get(version, version)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._plugin = plugin
        self._data = data
        self._settings = dict(settings or {})
        self._other_plugins = other_plugins
        self._java_options = (f"-Xms{heap}", f"-Xmx{heap}", *java_options)
        self._user = NodeUser()
        self._process: subprocess.Popen[bytes] | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        try:
            self.prepare()
            self.start()
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self) -> None:
        """Lay out a home of the node's own, beside the shared installation."""
        self._check_port()
        self._installation = install_opensearch(self.version)
        self._jdk = self._installation.parents[1] / "lib/jvm"
        scratch = tempfile.TemporaryDirectory(prefix="dssm-node-", dir=self._user.temporary_root)
        self.home = Path(self._cleanup.enter_context(scratch))
        lay_out_home(self.home, self._installation)
        if self._plugin:
            built = cached_plugin(self._installation, self.version, self._jdk)
            shutil.unpack_archive(built, self.home / "plugins" / PLUGIN_NAME)
        for archive in self._other_plugins:
            shutil.unpack_archive(archive, self.home / "plugins" / archive.stem)
        (self.home / "config/opensearch.yml").write_text(json.dumps(self._configuration()))

    def start(self) -> None:
        """Launch the process, without waiting for it. After `stop`, this restarts the node on its data."""
        self._user.take_over(self.home)
        self._user.check_installation(self._installation)
        if self._data:
            self._user.claim_data(self._data)
        environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "OPENSEARCH_JAVA_HOME": str(self._jdk),
            "OPENSEARCH_JAVA_OPTS": " ".join(self._java_options),
            "OPENSEARCH_TMPDIR": str(self.home / "tmp"),
        }
        with (self.home / "logs/console.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self.home / "bin/opensearch"],
                cwd=self.home,  # jvm.options writes to a relative logs/.
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._user.process_options(),
            )

    def wait_until_ready(self, nodes: int = 1) -> None:
        """Wait until the node takes writes, in a cluster of at least `nodes`. Raises `NodeError` if it never does."""
        deadline = time.monotonic() + _START_SECONDS
        while self.running and time.monotonic() < deadline:
            if self._is_healthy(nodes):
                return
            time.sleep(0.2)
        raise NodeError(f"OpenSearch {self.version} did not start. Its log ends:\n{self.log()[-2000:]}")

    def wait(self) -> None:
        """Serve until interrupted. Raises `NodeError` if the node stops by itself."""
        if self._process:
            self._process.wait()
        raise NodeError(f"OpenSearch stopped by itself. Its log ends:\n{self.log()[-2000:]}")

    @property
    def running(self) -> bool:
        """Whether the process has been started, and has not ended."""
        return self._process is not None and self._process.poll() is None

    def log(self) -> str:
        """Read all that the node has written to its console."""
        return (self.home / "logs/console.log").read_text(errors="replace")

    def stop(self, *, kill: bool = False) -> None:
        """End the process and its helpers; with `kill`, as a power cut would."""
        if self._process is None:
            return
        process = self._process
        self._process = None
        try:
            if not kill:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def close(self) -> None:
        """Stop the node and delete its home. It is shut down cleanly only if its data is kept."""
        with self._cleanup:
            self.stop(kill=self._data is None)

    def _configuration(self) -> dict[str, Any]:
        alone = {} if "discovery.seed_hosts" in self._settings else {"discovery.type": "single-node"}
        return {
            "cluster.name": "dssm-local",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": str(self._data.absolute() if self._data else self.home / "data"),
            # A nearly full laptop disk would otherwise block every write.
            "cluster.routing.allocation.disk.threshold_enabled": False,
            **alone,
            **self._settings,
        }

    def _check_port(self) -> None:
        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise NodeError(f"Can't listen on port {self.port}: {reason}. Choose another with `port`.") from error

    def _is_healthy(self, nodes: int) -> bool:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            try:
                waits = f"wait_for_no_initializing_shards=true&wait_for_nodes=ge({nodes})"
                connection.request("GET", f"/_cluster/health?{waits}&timeout=5s")
                return connection.getresponse().status == http.client.OK
            except (OSError, http.client.HTTPException):
                return False


@contextlib.contextmanager
def local_cluster(
    version: str, plugins: Sequence[bool], *, settings: Mapping[str, Any] | None = None, **options: Any
) -> Iterator[list[LocalNode]]:
    """Run a cluster of local nodes for the length of a `with` block.

    It has a node for each of `plugins`, which says whether that one has the plugin. `options` are `LocalNode`'s.
    """
    ports = {f"node-{number}": free_port() for number in range(len(plugins))}
    shared = {
        "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in ports.values()],
        "cluster.initial_cluster_manager_nodes": list(ports),
        **(settings or {}),
    }
    nodes = []
    for name, plugin in zip(ports, plugins, strict=True):
        own = {"node.name": name, "transport.port": ports[name]}
        nodes.append(LocalNode(version, plugin=plugin, settings=shared | own, **options))
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.callback(node.close)
            node.prepare()
            node.start()
        for node in nodes:
            node.wait_until_ready(len(nodes))
        yield nodes
