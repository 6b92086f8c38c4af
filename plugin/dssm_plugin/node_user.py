"""The user that a local node runs as. The engines refuse to run as root, so root's node runs as `nobody`."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

from dssm_plugin.errors import NodeError


class NodeUser:
    """Hands files and processes to `nobody` when this process is root's, and otherwise changes nothing."""

    def __init__(self) -> None:
        self._nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    @property
    def temporary_root(self) -> str | None:
        """Where to make the node's home, or None for the default. Root's own may be closed to other users."""
        return "/tmp" if self._nobody else None

    def process_options(self) -> dict[str, Any]:
        """Give the arguments with which `subprocess` starts a process as this user."""
        if self._nobody is None:
            return {}
        return {"user": self._nobody.pw_uid, "group": self._nobody.pw_gid, "extra_groups": []}

    def take_over(self, folder: Path) -> None:
        """Make this user the owner of a folder and all in it, but not of what its links point to."""
        if self._nobody is None:
            return
        for path in (folder, *folder.rglob("*")):
            os.chown(path, self._nobody.pw_uid, self._nobody.pw_gid, follow_symlinks=False)

    def check_installation(self, installation: Path) -> None:
        """Raise `NodeError` unless this user can read the shared installation."""
        self._check_access(installation, "-r", "Put it, or DSSM_CACHE, in a folder that it can reach")

    def claim_data(self, data: Path) -> None:
        """Make a folder ready to hold the node's indexes. One that already has files keeps its owner."""
        data.mkdir(parents=True, exist_ok=True)
        if self._nobody and not any(data.iterdir()):
            os.chown(data, self._nobody.pw_uid, self._nobody.pw_gid)
        self._check_access(data, "-w", "Give `data` a new folder that it can reach, such as one under /var/tmp")

    def _check_access(self, path: Path, test: str, advice: str) -> None:
        if self._nobody and subprocess.call(["test", test, path.absolute()], **self.process_options()):
            raise NodeError(f"The engine won't run as root, and the user 'nobody' has no access to {path}. {advice}.")
