"""A real OpenSearch node on loopback, for demos, tests and benchmarks."""

import contextlib
import hashlib
import http.client
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from dssm_plugin import conda
from dssm_plugin.build import PLUGIN_NAME, build_plugin, java_sources
from dssm_plugin.errors import NodeError

DEFAULT_VERSION = "3.5.0"
_FULL_VERSIONS = {"2": "2.19.1", "2.19": "2.19.1", "3": DEFAULT_VERSION, "3.5": DEFAULT_VERSION}
_START_SECONDS = 240
_STOP_SECONDS = 20


def free_port() -> int:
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
        self._plugin, self._data, self._settings = plugin, data, dict(settings or {})
        self._other_plugins, self._java_options = other_plugins, (f"-Xms{heap}", f"-Xmx{heap}", *java_options)
        # OpenSearch refuses to run as root.
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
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
        # Root's own temporary folder may be closed to other users.
        scratch = tempfile.TemporaryDirectory(prefix="dssm-node-", dir="/tmp" if self._user else None)
        self.home = Path(self._cleanup.enter_context(scratch))
        for entry in self._installation.iterdir():
            if entry.name in ("bin", "config"):
                shutil.copytree(entry, self.home / entry.name)
            elif entry.name in ("lib", "modules", "agent"):
                (self.home / entry.name).symlink_to(entry)
        for name in ("logs", "plugins", "tmp"):
            (self.home / name).mkdir()
        if self._plugin:
            shutil.unpack_archive(self._built_plugin(), self.home / "plugins" / PLUGIN_NAME)
        for archive in self._other_plugins:
            shutil.unpack_archive(archive, self.home / "plugins" / archive.stem)
        (self.home / "config/opensearch.yml").write_text(json.dumps(self._configuration()))

    def start(self) -> None:
        """Launch the process, without waiting for it. After `stop`, this restarts the node on its data."""
        if self._user:
            for path in (self.home, *self.home.rglob("*")):
                os.chown(path, self._user.pw_uid, self._user.pw_gid, follow_symlinks=False)
        self._check_access(self._installation, "-r", "Set DSSM_CACHE to a folder that it can reach")
        if self._data:
            self._claim_data(self._data)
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
                **self._identity(),
            )

    def wait_until_ready(self, nodes: int = 1) -> None:
        """Until it takes writes, in a cluster of at least `nodes`."""
        deadline = time.monotonic() + _START_SECONDS
        while self.running and time.monotonic() < deadline:
            if self._is_healthy(nodes):
                return
            time.sleep(0.2)
        raise NodeError(f"OpenSearch {self.version} did not start. Its log ends:\n{self.log()[-2000:]}")

    def wait(self) -> None:
        """Serve until interrupted."""
        if self._process:
            self._process.wait()
        raise NodeError(f"OpenSearch stopped by itself. Its log ends:\n{self.log()[-2000:]}")

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def log(self) -> str:
        return (self.home / "logs/console.log").read_text(errors="replace")

    def stop(self, *, kill: bool = False) -> None:
        """End the process and its helpers; with `kill`, as a power cut would."""
        if self._process is None:
            return
        process, self._process = self._process, None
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

    def _built_plugin(self) -> Path:
        digest = hashlib.sha256(b"".join(source.read_bytes() for source in java_sources())).hexdigest()
        built = conda.cache_dir() / "plugins" / f"{self.version}-{digest[:16]}.zip"
        built.parent.mkdir(exist_ok=True)
        with FileLock(built.parent / "build.lock"):
            if not built.exists():
                build_plugin(self._installation, built.with_suffix(".part"), jdk=self._jdk)
                built.with_suffix(".part").rename(built)
        return built

    def _identity(self) -> dict[str, Any]:
        return {"user": self._user.pw_uid, "group": self._user.pw_gid, "extra_groups": []} if self._user else {}

    def _claim_data(self, data: Path) -> None:
        data.mkdir(parents=True, exist_ok=True)
        if self._user and not any(data.iterdir()):
            os.chown(data, self._user.pw_uid, self._user.pw_gid)
        self._check_access(data, "-w", "Give --data a new folder that it can reach, such as one under /var/tmp")

    def _check_access(self, path: Path, flag: str, advice: str) -> None:
        if self._user and subprocess.call(["test", flag, path.absolute()], **self._identity()):
            raise NodeError(f"OpenSearch won't run as root, and the user 'nobody' has no access to {path}. {advice}.")

    def _check_port(self) -> None:
        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise NodeError(f"Can't listen on port {self.port}: {reason}. Choose another with --port.") from error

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
    """A node for each of `plugins`, which says whether it has the plugin. `options` are LocalNode's."""
    ports = {f"node-{number}": free_port() for number in range(len(plugins))}
    shared = {
        "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in ports.values()],
        "cluster.initial_cluster_manager_nodes": list(ports),
        **(settings or {}),
    }
    nodes = [
        LocalNode(version, plugin=plugin, settings=shared | {"node.name": name, "transport.port": port}, **options)
        for (name, port), plugin in zip(ports.items(), plugins, strict=True)
    ]
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.callback(node.close)
            node.prepare()
            node.start()
        for node in nodes:
            node.wait_until_ready(len(nodes))
        yield nodes
