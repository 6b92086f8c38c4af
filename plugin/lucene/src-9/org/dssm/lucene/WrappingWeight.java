package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.BulkScorer;
import org.apache.lucene.search.Matches;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.search.Weight;

/** Hands another weight's documents to Lucene 9, through a {@link Wrapping}. */
abstract class WrappingWeight extends Weight {
  private final Weight inner;
  private final Weight otherwise;

  /** {@code otherwise} serves the segments where {@code inner} has no match, and may be null. */
  WrappingWeight(Query query, Weight inner, Weight otherwise) {
    super(query);
    this.inner = inner;
    this.otherwise = otherwise;
  }

  /** Null leaves the segment as it is. */
  abstract Wrapping in(LeafReaderContext segment) throws IOException;

  @Override
  public ScorerSupplier scorerSupplier(LeafReaderContext segment) throws IOException {
    ScorerSupplier ofInner = inner.scorerSupplier(segment);
    if (ofInner == null) {
      return otherwise == null ? null : otherwise.scorerSupplier(segment);
    }
    Wrapping wrapping = in(segment);
    if (wrapping == null) {
      return ofInner;
    }
    return new ScorerSupplier() {
      @Override
      public Scorer get(long leadCost) throws IOException {
        return wrapping.around(ofInner.get(leadCost), WrappingWeight.this);
      }

      @Override
      public void setTopLevelScoringClause() {
        try {
          ofInner.setTopLevelScoringClause();
        } catch (Exception e) {
          throw new IllegalStateException(e);
        }
      }

      @Override
      public long cost() {
        return ofInner.cost();
      }
    };
  }

  @Override
  public Scorer scorer(LeafReaderContext segment) throws IOException {
    ScorerSupplier supplier = scorerSupplier(segment);
    return supplier == null ? null : supplier.get(Long.MAX_VALUE);
  }

  @Override
  public BulkScorer bulkScorer(LeafReaderContext segment) throws IOException {
    BulkScorer ofInner = inner.bulkScorer(segment);
    if (ofInner == null) {
      return otherwise == null ? null : otherwise.bulkScorer(segment);
    }
    Wrapping wrapping = in(segment);
    return wrapping == null ? ofInner : wrapping.around(ofInner);
  }

  @Override
  public Matches matches(LeafReaderContext segment, int doc) throws IOException {
    Matches ofInner = inner.matches(segment, doc);
    return ofInner == null && otherwise != null ? otherwise.matches(segment, doc) : ofInner;
  }

  @Override
  public boolean isCacheable(LeafReaderContext segment) {
    return false;
  }
}
