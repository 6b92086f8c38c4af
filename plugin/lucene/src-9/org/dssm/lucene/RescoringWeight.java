package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.BulkScorer;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.Matches;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.search.Weight;

/** Hands the rescored documents of another weight to Lucene 9. */
abstract class RescoringWeight extends Weight {
  private final Weight original;

  RescoringWeight(Query query, Weight original) {
    super(query);
    this.original = original;
  }

  abstract Rescoring in(LeafReaderContext segment) throws IOException;

  @Override
  public ScorerSupplier scorerSupplier(LeafReaderContext segment) throws IOException {
    ScorerSupplier ofOriginal = original.scorerSupplier(segment);
    if (ofOriginal == null) {
      return null;
    }
    return new ScorerSupplier() {
      @Override
      public Scorer get(long leadCost) throws IOException {
        return new RescoringScorer(RescoringWeight.this, ofOriginal.get(leadCost), in(segment));
      }

      @Override
      public void setTopLevelScoringClause() {
        try {
          ofOriginal.setTopLevelScoringClause();
        } catch (Exception e) {
          throw new IllegalStateException(e);
        }
      }

      @Override
      public long cost() {
        return ofOriginal.cost();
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
    BulkScorer ofOriginal = original.bulkScorer(segment);
    return ofOriginal == null ? null : new RescoringBulkScorer(ofOriginal, in(segment));
  }

  @Override
  public Explanation explain(LeafReaderContext segment, int doc) throws IOException {
    Explanation ofOriginal = original.explain(segment, doc);
    return ofOriginal.isMatch() ? in(segment).explain(doc, ofOriginal) : ofOriginal;
  }

  @Override
  public Matches matches(LeafReaderContext segment, int doc) throws IOException {
    return original.matches(segment, doc);
  }

  @Override
  public boolean isCacheable(LeafReaderContext segment) {
    return false;
  }
}
