package org.dssm.core.node;

import java.io.IOException;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.VectorMapping;
import org.dssm.core.model.FieldText;
import org.dssm.core.model.Model;

/** Gives vectors to documents as they are written. It never waits for a model. */
public record Embedder(NodeServices node) {
  /** The ingest processor that puts vectors in a document's source. */
  public static final String PROCESSOR = "dssm_embed";

  /** A document that a shard is about to index. */
  public interface Document {
    /** The text of each of these fields. */
    List<String> text(List<String> fields) throws IOException;

    /** Takes out any vector that came in the source. */
    void removeVector(String field);

    void addVector(String field, byte[] vector);
  }

  /**
   * Gives a document its vector in one mapped field, if the deployment with that field's {@code
   * mark} has a model for it. Filtered aliases may share a field, so any of the index's will do.
   */
  public void embedOnShard(Document document, IndexId index, String field, String mark)
      throws IOException {
    Deployments deployments = node.deployments();
    List<String> ids =
        Stream.concat(Stream.ofNullable(deployments.marked(mark)), deployments.of(index).stream())
            .flatMap(deployment -> deployment.models().stream())
            .toList();
    List<Model> loaded = node.models().loaded(ids);
    for (Model model : loaded) {
      if (model.vectorField().equals(field)) {
        replaceVector(document, model);
        return;
      }
    }
    if (loaded.size() < ids.size()) {
      node.stats().notEmbedded.increment();
    }
  }

  /** Replaces the vectors in a source with those of these models. Any that fails is left out. */
  public void embedInSource(Map<String, Object> source, List<String> modelIds) {
    long start = System.nanoTime();
    source.remove(VectorMapping.PARENT);
    Map<String, Object> vectors = new HashMap<>();
    for (String id : modelIds) {
      try {
        addVector(node.models().get(id), source, vectors);
      } catch (RuntimeException e) {
        failed(e);
      }
    }
    if (!vectors.isEmpty()) {
      source.put(VectorMapping.PARENT, vectors);
    }
    node.stats().embedNanos.add(System.nanoTime() - start);
  }

  /** Counts and logs a write that goes on without its vector. */
  public void failed(Exception cause) {
    withoutVector("a document could not be embedded, and was written without a vector", cause);
  }

  private void replaceVector(Document document, Model model) throws IOException {
    long start = System.nanoTime();
    List<String> text = document.text(model.fields());
    if (FieldText.hasText(text)) {
      document.addVector(model.vectorField(), model.storedVector(text));
      node.stats().embedded.increment();
    } else {
      document.removeVector(model.vectorField());
    }
    node.stats().embedNanos.add(System.nanoTime() - start);
  }

  private void addVector(Model model, Map<String, Object> source, Map<String, Object> vectors) {
    if (model == null) {
      withoutVector(
          "a model is not loaded, so documents are written without its vector; dssm backfill"
              + " repairs them",
          null);
      return;
    }
    String key = model.vectorField().substring(VectorMapping.PARENT.length() + 1);
    List<String> text = FieldText.of(source, model.fields());
    if (FieldText.hasText(text) && !vectors.containsKey(key)) {
      vectors.put(key, Base64.getEncoder().encodeToString(model.storedVector(text)));
      node.stats().embedded.increment();
    }
  }

  private void withoutVector(String warning, Exception cause) {
    node.stats().notEmbedded.increment();
    node.stats().warn(warning, cause);
  }
}
