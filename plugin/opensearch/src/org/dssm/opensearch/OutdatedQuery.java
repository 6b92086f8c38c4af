package org.dssm.plugin;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.queries.function.FunctionMatchQuery;
import org.apache.lucene.search.DoubleValues;
import org.apache.lucene.search.DoubleValuesSource;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.dssm.model.FieldText;
import org.dssm.model.Json;
import org.dssm.model.StoredVector;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.query.AbstractQueryBuilder;
import org.opensearch.index.query.QueryShardContext;

/**
 * {@code dssm_outdated}: matches documents whose vector is not the one that their text calls for.
 * It needs no model, and reads a document's source unless the shard made its vector.
 */
final class OutdatedQuery extends AbstractQueryBuilder<OutdatedQuery> {
  static final String NAME = "dssm_outdated";

  private record Tower(String field, int dimensions, List<String> sourceFields) {}

  private final Tower tower;

  OutdatedQuery(XContentParser parser) throws IOException {
    Json options = new Json(NAME, parser.map());
    tower =
        new Tower(
            options.get("field").string(),
            options.get("dimensions").integer(1, Short.MAX_VALUE),
            options.get("source_fields").strings());
  }

  OutdatedQuery(StreamInput in) throws IOException {
    super(in);
    tower = new Tower(in.readString(), in.readVInt(), in.readStringList());
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    out.writeString(tower.field);
    out.writeVInt(tower.dimensions);
    out.writeStringCollection(tower.sourceFields);
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder
        .startObject(NAME)
        .field("field", tower.field)
        .field("dimensions", tower.dimensions)
        .field("source_fields", tower.sourceFields)
        .endObject();
  }

  @Override
  protected Query doToQuery(QueryShardContext context) {
    // A high cost makes Lucene try every other clause first.
    return new FunctionMatchQuery(new Outdated(tower), value -> value > 0, 10_000);
  }

  @Override
  protected boolean doEquals(OutdatedQuery other) {
    return tower.equals(other.tower);
  }

  @Override
  protected int doHashCode() {
    return tower.hashCode();
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }

  /**
   * Has a value for each outdated document. Unlike a query, this class is the same in Lucene 9 and
   * 10.
   */
  private static final class Outdated extends DoubleValuesSource {
    private final Tower tower;

    Outdated(Tower tower) {
      this.tower = tower;
    }

    @Override
    public DoubleValues getValues(LeafReaderContext segment, DoubleValues scores)
        throws IOException {
      VectorField vectors = new VectorField(segment.reader(), tower.field);
      return new DoubleValues() {
        private StoredFields sources;

        @Override
        public boolean advanceExact(int doc) throws IOException {
          StoredVector vector = vectors.get(doc);
          if (vectors.wasMadeOnShard()) {
            return false;
          }
          sources = sources == null ? SourceText.inOrder(segment.reader()) : sources;
          List<String> texts = SourceText.of(sources, doc, tower.sourceFields);
          return vector == null ? FieldText.any(texts) : !vector.isFresh(texts, tower.dimensions);
        }

        @Override
        public double doubleValue() {
          return 1;
        }
      };
    }

    @Override
    public boolean needsScores() {
      return false;
    }

    @Override
    public boolean isCacheable(LeafReaderContext segment) {
      return false;
    }

    @Override
    public DoubleValuesSource rewrite(IndexSearcher searcher) {
      return this;
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Outdated outdated && tower.equals(outdated.tower);
    }

    @Override
    public int hashCode() {
      return tower.hashCode();
    }

    @Override
    public String toString() {
      return NAME + "(" + tower.field + ")";
    }
  }
}
