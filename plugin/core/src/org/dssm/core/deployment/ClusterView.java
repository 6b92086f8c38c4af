package org.dssm.core.deployment;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.dssm.core.Json;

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

  /** Only deployments of format 1 are in search pipelines, which not every engine has. */
  Set<String> searchPipelines();

  /** The options of a search pipeline's {@code dssm_rerank}, if it has one. */
  Optional<Json> rerankOptionsOf(String searchPipeline);
}
