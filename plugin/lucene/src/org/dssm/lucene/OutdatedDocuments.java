package org.dssm.lucene;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.queries.function.FunctionMatchQuery;
import org.apache.lucene.search.DoubleValues;
import org.apache.lucene.search.DoubleValuesSource;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.util.Bits;
import org.dssm.core.Json;
import org.dssm.core.model.FieldText;
import org.dssm.core.model.StoredVector;

/**
 * Finds the documents whose vector is not the one that their text calls for. It needs no model, and
 * reads a document's source unless the shard made its vector.
 *
 * <p>It is a source of values, because that class, unlike a query, is the same in Lucene 9 and 10.
 */
public final class OutdatedDocuments extends DoubleValuesSource {
  /** The name of the query. */
  public static final String NAME = "dssm_outdated";

  /** Makes Lucene try every other clause first. */
  private static final float MATCH_COST = 10_000;

  /** Where a document tower's vectors are stored, and which fields they are made from. */
  public record Tower(String field, int dimensions, List<String> sourceFields) {
    public static Tower parse(Json options) {
      return new Tower(
          options.get("field").string(),
          options.get("dimensions").integer(1, Short.MAX_VALUE),
          options.get("source_fields").strings());
    }
  }

  private final Tower tower;
  private final SegmentAccess access;

  private OutdatedDocuments(Tower tower, SegmentAccess access) {
    this.tower = tower;
    this.access = access;
  }

  /** Matches the documents whose vector by this tower is missing or stale. */
  public static Query query(Tower tower, SegmentAccess access) {
    DoubleValuesSource outdated = new OutdatedDocuments(tower, access);
    return new FunctionMatchQuery(outdated, value -> value > 0, MATCH_COST);
  }

  @Override
  public DoubleValues getValues(LeafReaderContext segment, DoubleValues scores) throws IOException {
    VectorField vectors = new VectorField(segment.reader(), tower.field);
    Bits live = segment.reader().getLiveDocs();
    return new DoubleValues() {
      private StoredFields sources;

      @Override
      public boolean advanceExact(int doc) throws IOException {
        if (live != null && !live.get(doc)) {
          return false; // A disjunction asks about deleted documents too, and some have no JSON.
        }
        StoredVector vector = vectors.get(doc);
        if (vectors.wasMadeOnShard()) {
          return false;
        }
        sources = sources == null ? access.inOrder(segment.reader()) : sources;
        List<String> text = access.text(sources, doc, tower.sourceFields);
        return vector == null ? FieldText.hasText(text) : !vector.isFresh(text, tower.dimensions);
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
    return other instanceof OutdatedDocuments outdated && tower.equals(outdated.tower);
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
