"""The users and roles of a node with OpenSearch's security plugin."""

import json

from restricted_users import CHEAP
from support import ROOT

USERS = {
    "admin": ["all_access"],
    "shopper": ["search_only"],
    "application": ["search_only", "dssm_serve", "dssm_read_neighbours"],
    "trainer": ["dssm_train"],
    "inspector": ["dssm_train", "dssm_inspect"],
    "backfiller": ["dssm_train", "dssm_inspect", "dssm_backfill"],
    "manager": ["dssm_train", "dssm_inspect", "dssm_manage"],
}
LIMITS = {
    "lists_fields": {"fls": ["title", "description"]},
    "hides_price": {"fls": ["~price"]},
    "masks_brand": {"masked_fields": ["brand"]},
    "hides_description": {"fls": ["~description"]},
    "hides_title": {"fls": ["~title"]},
    "masks_description": {"masked_fields": ["description"]},
    "sees_cheap": {"dls": json.dumps(CHEAP)},
}
"""Roles that see only part of each document, or only some documents."""
STAFF = list(USERS)[3:]
USERS["officer"] = ["all_access", "manages_roles"]
USERS["filler"] = ["dssm_train", "dssm_inspect", "dssm_fill_neighbours", "dssm_read_neighbours"]
USERS["checker"] = [*USERS["filler"], "dssm_manage", "manages_roles"]
USERS["clerk"] = ["clerk"]
USERS |= {name: [name, "dssm_serve", "dssm_train", "dssm_inspect", "dssm_backfill"] for name in LIMITS}
SEARCH_ONLY = """
manages_roles: {cluster_permissions: []}
search_only:
  index_permissions: [{index_patterns: [shop], allowed_actions: ["indices:data/read/search"]}]
"""


def configure(folder):
    """Each user signs in with a client certificate, whose common name is the user's, or else with any password."""
    folder.mkdir()
    certificates = {
        "http_enabled": True,
        "order": 1,
        "http_authenticator": {"type": "clientcert", "challenge": False, "config": {"username_attribute": "cn"}},
        "authentication_backend": {"type": "noop"},
    }
    passwords = certificates | {"order": 0, "http_authenticator": {"type": "basic", "challenge": False}}
    config = {"dynamic": {"authc": {"passwords": passwords, "certificates": certificates}}}
    mappings = {
        role: {"users": [user for user in USERS if role in USERS[user]]} for roles in USERS.values() for role in roles
    }
    contents = {"config": {"config": config}, "roles_mapping": mappings}
    for name in ("config", "roles_mapping", "internal_users", "action_groups", "tenants", "nodes_dn", "whitelist"):
        meta = {"_meta": {"type": name.replace("_", ""), "config_version": 2}}
        (folder / f"{name}.yml").write_text(json.dumps(meta | contents.get(name, {})))
    documented = (ROOT / "docs/roles.yml").read_text()
    reading = {"index_patterns": ["shop"], "allowed_actions": ["read"]}
    limited = "".join(
        f"{name}: {json.dumps({'index_permissions': [reading | part]})}\n" for name, part in LIMITS.items()
    )
    (folder / "roles.yml").write_text("_meta: {type: roles, config_version: 2}\n" + documented + SEARCH_ONLY + limited)
