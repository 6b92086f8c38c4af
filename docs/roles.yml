# Roles for OpenSearch's security plugin. Put your own indexes and aliases in place of shop*.
# Users who only search need none of these.

# train and clicks
dssm_train:
  cluster_permissions:
    - cluster:monitor/main
    - indices:data/read/msearch
  index_permissions:
    - index_patterns: ["shop*"]
      allowed_actions:
        - indices:admin/aliases/get
        - indices:admin/mappings/get
        - indices:data/read/search
        - indices:monitor/settings/get

# With dssm_train: status, search, eval, metrics and ab report
dssm_inspect:
  cluster_permissions:
    - cluster:admin/component_template/get
    - cluster:monitor/dssm/stats
    - cluster:monitor/nodes/info
  index_permissions:
    - index_patterns: ["shop*"]
      allowed_actions:
        - indices:admin/refresh*
        - indices:admin/resolve/index
        - indices:monitor/stats
    - index_patterns: [".dssm-*"]
      allowed_actions:
        - indices:data/read/get
        - indices:data/read/search
    - index_patterns: ["dssm-neighbours-*"]
      allowed_actions:
        - indices:monitor/settings/get
        - indices:monitor/stats

# With dssm_train and dssm_inspect: backfill, with the plugin
dssm_backfill:
  cluster_permissions:
    - indices:data/write/bulk
  index_permissions:
    - index_patterns: ["shop*"]
      allowed_actions:
        - indices:admin/mapping/put
        - indices:data/write/bulk*
        - indices:data/write/index
        - indices:data/write/update*

# With dssm_train, dssm_inspect and dssm_read_neighbours: backfill, without the plugin. A deployment's first backfill
# checks the cluster's roles, so its user must also be allowed the security API (plugins.security.restapi.roles_enabled).
dssm_fill_neighbours:
  cluster_permissions:
    - indices:data/write/bulk
  index_permissions:
    - index_patterns: ["dssm-neighbours-*"]
      allowed_actions:
        - indices:admin/create
        - indices:admin/refresh*
        - indices:data/write/bulk*
        - indices:data/write/delete
        - indices:data/write/index

# Without the plugin, for whoever finds neighbours: serve, a wrapped client, search, eval and status --verify.
# A vector gives its text away, so give this to no user from whom a role hides documents, or fields that a model reads.
dssm_read_neighbours:
  index_permissions:
    - index_patterns: ["dssm-neighbours-*"]
      allowed_actions:
        - indices:admin/refresh*
        - indices:data/read/search

# With dssm_train and dssm_inspect: deploy, enable, disable, rollback, repair, remove, override, ab start, ab stop and
# retrain, which needs the roles of backfill too once there has been one
dssm_manage:
  cluster_permissions:
    - cluster:admin/component_template/*
    - indices:data/write/bulk
    # These two, and the settings of "*" and "shop*" below, are only for migrating a deployment of format 1.
    - cluster:admin/ingest/pipeline/*
    - cluster:admin/search/pipeline/*
  index_permissions:
    - index_patterns: ["*"]
      allowed_actions:
        - indices:monitor/settings/get
    - index_patterns: ["shop*"]
      allowed_actions:
        - indices:admin/mapping/put
        - indices:admin/settings/update
    - index_patterns: [".dssm-*"]
      allowed_actions:
        - indices:admin/create
        - indices:admin/mapping/auto_put
        - indices:admin/refresh*
        - indices:data/write/*
    - index_patterns: ["dssm-neighbours-*"]
      allowed_actions:
        - indices:admin/delete

# serve, and the user of a wrapped client
dssm_serve:
  cluster_permissions:
    - cluster:admin/component_template/get
    - cluster:monitor/main
  index_permissions:
    - index_patterns: ["*"]
      allowed_actions:
        - indices:admin/aliases/get
        - indices:admin/mappings/get
        - indices:admin/resolve/index
        - indices:monitor/settings/get
    - index_patterns: [".dssm-*"]
      allowed_actions:
        - indices:data/read/get
        - indices:data/read/search
