package org.dssm.plugin;

import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.dssm.model.FieldText;
import org.dssm.model.Json;
import org.dssm.model.Model;
import org.dssm.model.StoredVector;
import org.opensearch.ingest.AbstractProcessor;
import org.opensearch.ingest.IngestDocument;

/**
 * {@code dssm_embed}: replaces the vectors in a document's source, for a pipeline of the team's
 * own. If it can't make one, the write goes on without.
 */
final class EmbedProcessor extends AbstractProcessor {
  static final String TYPE = "dssm_embed";

  private final List<String> ids;
  private final Models models;
  private final Stats stats;

  EmbedProcessor(
      String tag, String description, Map<String, Object> config, Models models, Stats stats) {
    super(tag, description);
    this.ids = new Json(TYPE + ".models", config.remove("models")).strings();
    this.models = models;
    this.stats = stats;
  }

  @Override
  public IngestDocument execute(IngestDocument document) {
    long start = System.nanoTime();
    Map<String, Object> source = document.getSourceAndMetadata();
    source.remove(VectorField.PARENT);
    Map<String, Object> vectors = new HashMap<>();
    for (String id : ids) {
      try {
        embed(models.get(id), source, vectors);
      } catch (RuntimeException e) {
        withoutVector("a document could not be embedded, and was written without a vector", e);
      }
    }
    if (!vectors.isEmpty()) {
      source.put(VectorField.PARENT, vectors);
    }
    stats.embedNanos.add(System.nanoTime() - start);
    return document;
  }

  private void embed(Model model, Map<String, Object> source, Map<String, Object> vectors) {
    if (model == null) {
      withoutVector(
          "a model is not loaded, so documents are written without its vector; dssm backfill mends"
              + " them",
          null);
      return;
    }
    String key = model.vectorField().substring(VectorField.PARENT.length() + 1);
    List<String> texts = FieldText.of(source, model.fields());
    if (FieldText.any(texts) && !vectors.containsKey(key)) {
      vectors.put(
          key,
          Base64.getEncoder()
              .encodeToString(StoredVector.pack(model.encodeDocument(texts), texts)));
      stats.embedded.increment();
    }
  }

  private void withoutVector(String warning, Exception cause) {
    stats.notEmbedded.increment();
    stats.warn(warning, cause);
  }

  @Override
  public String getType() {
    return TYPE;
  }
}
