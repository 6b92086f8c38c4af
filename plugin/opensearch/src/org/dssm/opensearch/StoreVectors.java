package org.dssm.plugin;

import java.io.IOException;
import java.util.List;
import java.util.Objects;
import org.dssm.model.FieldText;
import org.dssm.model.Model;
import org.dssm.model.StoredVector;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.core.index.shard.ShardId;
import org.opensearch.index.IndexService;
import org.opensearch.index.engine.Engine;
import org.opensearch.index.mapper.FieldMapper;
import org.opensearch.index.mapper.Mapper;
import org.opensearch.index.mapper.MapperService;
import org.opensearch.index.mapper.ObjectMapper;
import org.opensearch.index.mapper.ParsedDocument;
import org.opensearch.index.shard.IndexEventListener;
import org.opensearch.index.shard.IndexingOperationListener;

/**
 * Adds vectors to each document of one index as the shard indexes it, in the fields that a backfill
 * has mapped.
 *
 * <p>By then every pipeline has run and a partial update is merged, so the vector is of the final
 * text. It goes into doc values alone, and {@code _source} keeps every byte. This runs again on
 * replicas and in recovery, where an exception would lose the document, so it never throws or
 * waits.
 */
final class StoreVectors implements IndexEventListener, IndexingOperationListener {
  private final ClusterService cluster;
  private final Deployments.Reader deployments;
  private final Models models;
  private final Stats stats;
  private volatile MapperService mapping;

  StoreVectors(ClusterService cluster, Deployments.Reader deployments, Models models, Stats stats) {
    this.cluster = cluster;
    this.deployments = deployments;
    this.models = models;
    this.stats = stats;
  }

  @Override
  public void afterIndexCreated(IndexService index) {
    mapping = index.mapperService();
  }

  @Override
  public Engine.Index preIndex(ShardId shard, Engine.Index operation) {
    try {
      ObjectMapper parent = mapping.getObjectMapper(VectorField.PARENT);
      if (parent != null) {
        for (Mapper child : parent) {
          if (child instanceof FieldMapper field) {
            store(field, operation.parsedDoc());
          }
        }
      }
    } catch (IOException | RuntimeException e) {
      stats.notEmbedded.increment();
      stats.warn("a document could not be embedded, and was written without a vector", e);
    }
    return operation;
  }

  private void store(FieldMapper field, ParsedDocument document) throws IOException {
    String mark = field.fieldType().meta().get(VectorField.MARK);
    Deployment deployment = deployments.in(cluster.state().metadata()).marked(mark);
    if (deployment == null) {
      return;
    }
    List<Model> loaded =
        deployment.models().stream().map(models::get).filter(Objects::nonNull).toList();
    for (Model model : loaded) {
      if (model.vectorField().equals(field.name())) {
        embed(model, document);
        return;
      }
    }
    if (loaded.size() < deployment.models().size()) {
      stats.notEmbedded.increment();
    }
  }

  private void embed(Model model, ParsedDocument document) throws IOException {
    long start = System.nanoTime();
    String name = model.vectorField();
    List<String> texts = SourceText.of(document.source(), model.fields());
    document.rootDoc().getFields().removeIf(fromSource -> fromSource.name().equals(name));
    if (FieldText.any(texts)) {
      byte[] vector = StoredVector.pack(model.encodeDocument(texts), texts);
      document.rootDoc().add(VectorField.madeOnShard(name, vector));
      stats.embedded.increment();
    }
    stats.embedNanos.add(System.nanoTime() - start);
  }
}
