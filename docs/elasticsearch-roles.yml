# Roles for Elasticsearch's security. Put your own indexes and aliases in place of shop*.
# Users who only search need none of these.

# train and clicks
dssm_train:
  cluster: [cluster:monitor/main]
  indices:
    - names: ["shop*"]
      privileges: [read, view_index_metadata]

# With dssm_train: status, search, eval and ab report
dssm_inspect:
  cluster: [monitor, cluster:admin/component_template/get]
  indices:
    - names: ["shop*"]
      privileges: [maintenance, monitor]
    - names: [".dssm-*"]
      privileges: [read]
    - names: ["dssm-neighbours-*"]
      privileges: [monitor, view_index_metadata]

# With dssm_train and dssm_inspect: backfill, with the plugin
dssm_backfill:
  indices:
    - names: ["shop*"]
      privileges: [write, indices:admin/mapping/put]

# With dssm_train, dssm_inspect and dssm_read_neighbours: backfill, without the plugin.
# It reads the roles, to check that none could read vectors of text that it hides. The API lists none from a roles.yml.
dssm_fill_neighbours:
  cluster: [cluster:admin/xpack/security/role/get]
  indices:
    - names: ["dssm-neighbours-*"]
      privileges: [create_index, write]

# Without the plugin, for whoever finds neighbours: serve, a wrapped client, search, eval and status --verify.
# A vector gives its text away, so give this to no user from whom a role hides documents, or fields that a model reads.
dssm_read_neighbours:
  indices:
    - names: ["dssm-neighbours-*"]
      privileges: [maintenance, read]

# With dssm_train and dssm_inspect: deploy, enable, disable, rollback, repair, remove, ab start and ab stop
dssm_manage:
  cluster: [manage_index_templates]
  indices:
    - names: ["shop*"]
      privileges: [indices:admin/mapping/put]
    - names: [".dssm-*"]
      privileges: [create_index, maintenance, view_index_metadata, write]
    - names: ["dssm-neighbours-*"]
      privileges: [delete_index]

# serve, and the user of a wrapped client
dssm_serve:
  cluster: [cluster:monitor/main, cluster:admin/component_template/get]
  indices:
    - names: ["*"]
      privileges: [view_index_metadata]
    - names: [".dssm-*"]
      privileges: [read]
