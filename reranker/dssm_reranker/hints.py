"""Turns the library's advice into the command line's.

The library knows no flags. It writes `force=True` or `backfill()`, and this makes those `--force` and `dssm backfill`.
"""

import re
import shlex

_FLAGS = {
    "actions": "--action",
    "architecture": "--arch",
    "arms": "--arm",
    "headers": "--column",
    "shares": "--share",
    "start_from": "--from",
}
_ON_AN_INDEX = {
    "backfill": "backfill",
    "deploy": "deploy",
    "disable": "disable",
    "enable": "enable",
    "lift_rollback": "rollback --lift",
    "overrides": "override list",
    "remove": "remove",
    "remove_all": "remove --all",
    "repair": "repair",
    "rollback": "rollback",
    "start_experiment": "ab start",
    "status": "status",
    "stop_experiment": "ab stop",
}
_OTHER_COMMANDS = {
    "LocalNode": "node",
    "build_plugin": "plugin build",
    "init": "init",
    "retrain": "retrain",
    "train": "train",
}
_CALL = re.compile(r"`(\w+)\(([^`]*)\)`")
_ARGUMENT = re.compile(r"`([a-z][a-z_]*)(?:=([^`]+))?`")


def in_cli_terms(text: str, index: str | None = None) -> str:
    """`index` is the one that the advised commands are for.

    >>> in_cli_terms("Run `enable(weight=1)`, or add `force=True`. Give `start_from` a model.", "shop")
    'Run dssm enable --index shop --weight 1, or add --force. Give --from a model.'
    >>> in_cli_terms("Run `deploy(model, knn=False)`.")
    'Run dssm deploy MODEL --no-knn.'
    """
    with_commands = _CALL.sub(lambda call: _command(call, index), text)
    return _ARGUMENT.sub(lambda argument: _flag(*argument.groups()), with_commands)


def _command(call: re.Match[str], index: str | None) -> str:
    name = call[1]
    command = _ON_AN_INDEX.get(name) or _OTHER_COMMANDS.get(name)
    if command is None:
        return call[0]
    arguments = [argument.strip().partition("=") for argument in call[2].split(",") if argument.strip()]
    placeholders = [argument.upper() for argument, _, value in arguments if not value]
    flags = [_flag(argument, value) for argument, _, value in arguments if value]
    where = ["--index", shlex.quote(index)] if index and name in _ON_AN_INDEX else []
    return " ".join(["dssm", command, *placeholders, *where, *flags])


def _flag(argument: str, value: str | None) -> str:
    flag = _FLAGS.get(argument) or "--" + argument.replace("_", "-")
    if value in (None, "True"):
        return flag
    if value == "False":
        return "--no-" + flag.removeprefix("--")
    if value and value.startswith('"') and "{" in value:  # A shell would take a URL's pattern for its own.
        return f"{flag} {shlex.quote(value[1:-1])}"
    # A list is a flag that is repeated, and so is a dict, as KEY=VALUE.
    items = re.sub(r"""["']""", "", str(value)).strip("[]{}").split(", ")
    return " ".join(f"{flag} {item.replace(': ', '=')}" for item in items)
