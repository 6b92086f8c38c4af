package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.VectorMapping;
import org.dssm.core.node.Embedder;
import org.dssm.lucene.VectorField;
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
  private final Embedder embedder;
  private volatile MapperService mapping;

  StoreVectors(Embedder embedder) {
    this.embedder = embedder;
  }

  @Override
  public void afterIndexCreated(IndexService index) {
    mapping = index.mapperService();
  }

  @Override
  public Engine.Index preIndex(ShardId shard, Engine.Index operation) {
    try {
      ObjectMapper parent = Dialect.objectMapper(mapping, VectorMapping.PARENT);
      if (parent != null) {
        IndexId index = EngineCluster.idOf(shard.getIndex());
        for (Mapper child : parent) {
          if (child instanceof FieldMapper field) {
            String mark = field.fieldType().meta().get(VectorMapping.MARK);
            embedder.embedOnShard(
                new Parsed(operation.parsedDoc()), index, field.fieldType().name(), mark);
          }
        }
      }
    } catch (IOException | RuntimeException e) {
      embedder.failed(e);
    }
    return operation;
  }

  private record Parsed(ParsedDocument document) implements Embedder.Document {
    @Override
    public List<String> text(List<String> fields) throws IOException {
      return StoredText.of(Dialect.sourceOf(document), document.rootDoc().getFields(), fields);
    }

    @Override
    public void removeVector(String field) {
      document.rootDoc().getFields().removeIf(fromSource -> fromSource.name().equals(field));
    }

    @Override
    public void addVector(String field, byte[] vector) {
      VectorField.add(document.rootDoc().getFields(), field, vector);
    }
  }
}
