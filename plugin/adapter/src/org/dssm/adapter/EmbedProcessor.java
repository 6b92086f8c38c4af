package org.dssm.adapter;

import java.util.List;
import java.util.Map;
import org.dssm.core.Json;
import org.dssm.core.node.Embedder;
import org.opensearch.ingest.AbstractProcessor;
import org.opensearch.ingest.IngestDocument;

/**
 * {@code dssm_embed}: replaces the vectors in a document's source, for a pipeline of the team's
 * own. If it can't make one, the write goes on without.
 */
final class EmbedProcessor extends AbstractProcessor {
  private final List<String> models;
  private final Embedder embedder;

  EmbedProcessor(String tag, String description, Map<String, Object> config, Embedder embedder) {
    super(tag, description);
    this.models = new Json(Embedder.PROCESSOR + ".models", config.remove("models")).strings();
    this.embedder = embedder;
  }

  @Override
  public IngestDocument execute(IngestDocument document) {
    embedder.embedInSource(document.getSourceAndMetadata(), models);
    return document;
  }

  @Override
  public String getType() {
    return Embedder.PROCESSOR;
  }
}
