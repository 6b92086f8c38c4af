# Roles for Elasticsearch's security, with the plugin. Put your own indexes and aliases in place of shop*.
# Users who only search need none of these.

# train and clicks
dssm_train:
  cluster: [cluster:monitor/main]
  indices:
    - names: ["shop*"]
      privileges: [read, view_index_metadata]

# With dssm_train: status, search, eval and ab report
dssm_inspect:
  # Only script mode reads roles, to check that stored vectors give no hidden text away.
  cluster: [monitor, cluster:admin/component_template/get, cluster:admin/xpack/security/role/get]
  indices:
    - names: ["shop*"]
      privileges: [maintenance, monitor]
    - names: [".dssm-*"]
      privileges: [read]

# With the two above: backfill
dssm_backfill:
  indices:
    - names: ["shop*"]
      privileges: [write, indices:admin/mapping/put]

# With dssm_train and dssm_inspect: deploy, enable, disable, rollback, repair, remove, ab start and ab stop
dssm_manage:
  cluster: [manage_index_templates, "cluster:admin/script/*"]
  indices:
    - names: ["shop*"]
      privileges: [indices:admin/mapping/put]
    - names: [".dssm-*"]
      privileges: [create_index, maintenance, view_index_metadata, write]
