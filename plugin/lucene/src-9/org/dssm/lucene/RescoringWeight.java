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
  private final Weight text;

  RescoringWeight(Query query, Weight text) {
    super(query);
    this.text = text;
  }

  abstract Rescoring in(LeafReaderContext segment) throws IOException;

  @Override
  public ScorerSupplier scorerSupplier(LeafReaderContext segment) throws IOException {
    ScorerSupplier ofText = text.scorerSupplier(segment);
    if (ofText == null) {
      return null;
    }
    return new ScorerSupplier() {
      @Override
      public Scorer get(long leadCost) throws IOException {
        return new RescoringScorer(RescoringWeight.this, ofText.get(leadCost), in(segment));
      }

      @Override
      public void setTopLevelScoringClause() {
        try {
          ofText.setTopLevelScoringClause();
        } catch (Exception e) {
          throw new IllegalStateException(e);
        }
      }

      @Override
      public long cost() {
        return ofText.cost();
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
    BulkScorer ofText = text.bulkScorer(segment);
    return ofText == null ? null : new RescoringBulkScorer(ofText, in(segment));
  }

  @Override
  public Explanation explain(LeafReaderContext segment, int doc) throws IOException {
    Explanation ofText = text.explain(segment, doc);
    return ofText.isMatch() ? in(segment).explain(doc, ofText) : ofText;
  }

  @Override
  public Matches matches(LeafReaderContext segment, int doc) throws IOException {
    return text.matches(segment, doc);
  }

  @Override
  public boolean isCacheable(LeafReaderContext segment) {
    return false;
  }
}
