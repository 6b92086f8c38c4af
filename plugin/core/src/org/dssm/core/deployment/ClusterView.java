package org.dssm.core.deployment;

import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * One state of the cluster's metadata. Two views of the same state must be equal, and cheap to
 * compare, because every search and write compares them.
 */
public interface ClusterView {
  Set<String> componentTemplates();

  /** The {@code _meta} of one of the component templates. */
  Map<String, Object> metaOf(String componentTemplate);

  /** The definition of each ingest pipeline. */
  List<Map<String, Object>> ingestPipelines();

  /** Null if the index is gone. */
  IndexInfo index(IndexId id);
}
