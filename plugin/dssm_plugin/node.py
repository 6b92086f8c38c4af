"""A real node of OpenSearch or Elasticsearch, on loopback, for demos, tests and benchmarks."""

import contextlib
import http.client
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from dssm_plugin.build import PLUGIN_NAME
from dssm_plugin.distribution import DEFAULT_VERSION, ELASTICSEARCH, OPENSEARCH, Distribution
from dssm_plugin.errors import NodeError
from dssm_plugin.node_home import cached_plugin, lay_out_home
from dssm_plugin.node_user import NodeUser

_START_SECONDS = 240
_DYING_SECONDS = 5
_STOP_SECONDS = 20


def free_port() -> int:
    """Find a port on loopback that nothing listens on, and that the system won't hand out again for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        # The side that closes first waits in TIME_WAIT. That holds the port back, yet a server can still bind it.
        connection, _ = server.accept()
        connection.close()
        return int(server.getsockname()[1])


class LocalNode:
    """A node that runs for the length of a `with` block. Its data is thrown away, unless kept in `data`.

    It is that `version` of OpenSearch, or else the Elasticsearch in `elasticsearch_home`, which stays unchanged.
    `settings` go into its configuration, and `other_plugins` are zips. To add files to `home` first, call `prepare`,
    `start` and `close` yourself.
    """

    def __init__(
        self,
        version: str = DEFAULT_VERSION,
        *,
        elasticsearch_home: str | Path | None = None,
        port: int | None = None,
        plugin: bool = True,
        data: Path | None = None,
        heap: str = "1g",
        settings: Mapping[str, Any] | None = None,
        other_plugins: Sequence[Path] = (),
        java_options: Sequence[str] = (),
    ) -> None:
        self.version = version
        self._given = Distribution.at(elasticsearch_home, ELASTICSEARCH) if elasticsearch_home else None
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
        self.distribution = self._given or Distribution.of_opensearch(self.version)
        self.version = self.distribution.version
        scratch = tempfile.TemporaryDirectory(prefix="dssm-node-", dir=self._user.temporary_root)
        self.home = Path(self._cleanup.enter_context(scratch))
        lay_out_home(self.home, self.distribution.home)
        if self._plugin:
            shutil.unpack_archive(cached_plugin(self.distribution), self.home / "plugins" / PLUGIN_NAME)
        for archive in self._other_plugins:
            shutil.unpack_archive(archive, self.home / "plugins" / archive.stem)
        (self.home / f"config/{self.distribution.product.name}.yml").write_text(json.dumps(self._configuration()))

    def start(self) -> None:
        """Launch the process, without waiting for it. After `stop`, this restarts the node on its data."""
        self._user.take_over(self.home)
        self._user.check_installation(self.distribution.home)
        if self._data:
            self._user.claim_data(self._data)
        product = self.distribution.product
        environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            f"{product.variable_prefix}_JAVA_HOME": str(self.distribution.jdk()),
            f"{product.variable_prefix}_JAVA_OPTS": " ".join(self._java_options),
            f"{product.variable_prefix}_TMPDIR": str(self.home / "tmp"),
        }
        with (self.home / "logs/console.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self.home / "bin" / product.name],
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
        raise NodeError(f"{self.distribution} did not start. Its log ends:\n{self.log()[-2000:]}")

    def wait(self) -> None:
        """Serve until interrupted. Raises `NodeError` if the node stops by itself."""
        if self._process:
            self._process.wait()
        raise NodeError(f"{self.distribution} stopped by itself. Its log ends:\n{self.log()[-2000:]}")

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
            _wait_for_group(process.pid)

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
            **self._without_extras(),
            **self._settings,
        }

    def _without_extras(self) -> dict[str, bool]:
        """Elasticsearch would otherwise want a password, start programs of its own, and download databases."""
        if self.distribution.product != ELASTICSEARCH:
            return {}
        switches = {
            "x-pack-security": "xpack.security.enabled",
            "x-pack-ml": "xpack.ml.enabled",
            "ingest-geoip": "ingest.geoip.downloader.enabled",
        }
        return {switch: False for module, switch in switches.items() if (self.home / "modules" / module).exists()}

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
                # A node with security answers nobody.
                return connection.getresponse().status in (http.client.OK, http.client.UNAUTHORIZED)
            except (OSError, http.client.HTTPException):
                return False


@contextlib.contextmanager
def local_cluster(
    version: str = DEFAULT_VERSION,
    *,
    plugins: Sequence[bool],
    settings: Mapping[str, Any] | None = None,
    own_settings: Sequence[Mapping[str, Any]] = (),
    configure: Callable[[LocalNode], None] = lambda node: None,
    **options: Any,
) -> Iterator[list[LocalNode]]:
    """Run a cluster of local nodes for the length of a `with` block. The first node forms it.

    It has a node for each of `plugins`, which says whether that one has the plugin, and which may have `own_settings`.
    `configure` can add files to each node's home. `options` are `LocalNode`'s.
    """
    product = ELASTICSEARCH if options.get("elasticsearch_home") else OPENSEARCH
    ports = {f"node-{number}": free_port() for number in range(len(plugins))}
    shared = {
        "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in ports.values()],
        product.first_managers: ["node-0"],
        **(settings or {}),
    }
    nodes = []
    for name, plugin, own in itertools.zip_longest(ports, plugins, own_settings):
        identity = {"node.name": name, "transport.port": ports[name]}
        nodes.append(LocalNode(version, plugin=plugin, settings=shared | identity | dict(own or {}), **options))
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.callback(node.close)
            node.prepare()
            configure(node)
            node.start()
        for node in nodes:
            node.wait_until_ready(len(nodes))
        yield nodes


def _wait_for_group(group: int) -> None:
    """Elasticsearch's server is a child of its launcher, and may hold its port for a moment longer."""
    deadline = time.monotonic() + _DYING_SECONDS
    with contextlib.suppress(ProcessLookupError, PermissionError):
        while time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(0.05)
